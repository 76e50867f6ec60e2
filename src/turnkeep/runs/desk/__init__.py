"""Runs as an operator sees them. The command line and the operator API share this."""
