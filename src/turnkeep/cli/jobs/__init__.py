"""The parts of `turnkeep job`."""
