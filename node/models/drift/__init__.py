"""The watch on each scanner: whether its images are like those that the model knows, and how the model fares."""
