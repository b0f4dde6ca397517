"""Measures a bundle through the same path that a hospital's images take."""
