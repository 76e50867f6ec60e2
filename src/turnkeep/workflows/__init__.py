"""Temporal workflows. They only orchestrate, and import nothing of ours but `contracts`."""

from turnkeep.workflows.chat import ChatWorkflow
from turnkeep.workflows.firing import FiringWorkflow
from turnkeep.workflows.job import JobWorkflow
from turnkeep.workflows.smoke import SmokeWorkflow

__all__ = ["ChatWorkflow", "FiringWorkflow", "JobWorkflow", "SmokeWorkflow"]
