"""`workline worker`: a supervisor that runs no handlers, and the worker processes that do."""
