"""Temporal activities: thin wrappers that give the shared steps heartbeats."""
