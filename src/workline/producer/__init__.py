"""Sending: `packing` turns messages into entries and `runs`, and `writer` stores them."""
