"""Past studies, fetched from the PACS and assessed behind live work."""
