"""Turns and jobs under seeded faults, and a checker of the promises. Run it with `make chaos`."""
