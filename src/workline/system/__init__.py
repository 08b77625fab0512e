"""Forks, signals, pipes and sleeping: the operating system, with nothing of queues in it."""
