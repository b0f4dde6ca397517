"""Connections, TLS and DICOM associations."""
