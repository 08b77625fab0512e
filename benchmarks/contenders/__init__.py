"""One adapter for each contender, imported only in that contender's own process.

An adapter reads `meter.JOB`, and has these functions, each plain or async:

- `send(order_id, email)`, and `send_many(orders)` if the contender can send in batches;
- `work()`, which runs one worker whose handler calls `meter.handled`, until it is killed;
- optionally `connect()`, which runs first, and `new_event_loop`, to run on another loop.
"""
