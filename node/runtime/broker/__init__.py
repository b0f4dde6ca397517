"""Wake-ups for workers and senders. They carry no data, and the ledger makes a lost or doubled one harmless."""
