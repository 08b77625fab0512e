"""Real producers, workers and servers under random faults. Try `python -m tests.chaos --help`."""
