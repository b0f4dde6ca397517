"""Alembic migrations. A file is named NNNN_subject.py, where NNNN is its revision."""
