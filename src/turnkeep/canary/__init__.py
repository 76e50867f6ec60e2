"""Compares the two paths, moves a surface between them in stages, and rolls it back on harm."""
