"""The parts of `turnkeep dev`."""
