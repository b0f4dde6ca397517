"""Makes, measures and adapts model bundles, offline."""
