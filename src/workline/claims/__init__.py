"""Claimed messages, for consumers and plain queues alike: `opened`, judged, and recovered."""
