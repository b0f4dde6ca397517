"""Associations and TLS."""
