"""What `boneage check` tests, and how to put each fault right."""
