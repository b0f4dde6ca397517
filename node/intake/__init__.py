"""Receiving: from the first byte to a durable file and its row in the ledger."""
