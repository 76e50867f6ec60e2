"""A job's three steps: gate, analyse and deliver."""
