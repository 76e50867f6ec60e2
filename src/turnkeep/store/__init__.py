"""Every Redis key and script."""
