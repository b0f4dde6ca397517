"""Working: from a queued image to its result and report objects."""
