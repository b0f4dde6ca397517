"""The pages. Each handler is a few lines over a function that the API calls too."""
