"""Ends, resumes or settles the runs that no process is looking after."""

from turnkeep.sweeper.sweeper import Patience, Sweeper

__all__ = ["Patience", "Sweeper"]
