"""The node's model bundles: keeping them, comparing them, and choosing the one that reports."""
