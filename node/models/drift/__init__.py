"""The drift monitor: whether its images are like those that the model knows, and how the model fares."""
