"""The web console and its JSON API: two faces on the same plain functions."""
