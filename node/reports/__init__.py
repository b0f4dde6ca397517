"""One result, and the forms in which it goes to the PACS."""
