"""Times each feature through the interface that users call. Run `python -m benchmarks --help`."""
