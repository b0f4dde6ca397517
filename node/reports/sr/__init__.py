"""The Structured Report, by TID 1500."""
