"""What every process needs: its handle on the node, the broker, heartbeats, logs and health."""
