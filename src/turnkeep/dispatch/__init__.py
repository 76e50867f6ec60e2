"""Admitting a request: decide its path, claim its id, launch it. Written once for chat and jobs."""
