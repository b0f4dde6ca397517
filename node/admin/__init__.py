"""The administrator's tools: backup, backfill, checks and the demo."""
