"""Ends, resumes or settles the runs that no process is looking after."""

from turnkeep.sweeper.sweeper import SWEEP_SECONDS, Patience, Sweeper

__all__ = ["SWEEP_SECONDS", "Patience", "Sweeper"]
