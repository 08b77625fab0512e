"""Is a queue catching up, when will it be empty, and would more workers help?

`forecaster.Forecaster` answers from a backend, and `planning` before there is a queue. Workers
import `samples` alone, so this module imports nothing.
"""
