"""Waiting on a condition instead of sleeping."""

import time


def wait_until(condition, what="", *, timeout=30.0):
    """Poll `condition` until it returns something true, and return that.

    `what` describes the wait in the failure. It may be a function, called only then.
    """
    deadline = time.monotonic() + timeout
    interval = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            described = what() if callable(what) else what or condition.__qualname__
            raise AssertionError(f"Waited {timeout:g} s in vain for {described}")
        time.sleep(interval)
        interval = min(interval * 1.5, 0.05)
    return value
