"""Carrying runs forward, ending them and reading them: the same on both paths."""
