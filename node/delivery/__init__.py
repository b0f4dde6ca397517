"""Sending: stored objects to each destination, until it confirms them."""
