"""A node and a stand-in PACS on loopback, to show the whole way of an image."""
