"""Fits a bundle's head to one site's scanners and readers. The detector and the backbone stay as they are."""
