"""Running handlers.

A `consumer` starts a `shift`. Its `pump` thread makes every backend call: it claims, and hands
jobs to `lanes`, which are `threads` or `tasks`. A lane makes the `calls` and marks each message on
the `board`, from which the pump settles the claims it has `held`.
"""
