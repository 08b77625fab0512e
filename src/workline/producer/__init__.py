"""Sending: `packing` turns messages into entries, and `writer` has a driver store them."""
