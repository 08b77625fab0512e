"""Measure workline beside its peers and bare loops: `python -m benchmarks --help`."""
