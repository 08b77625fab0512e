"""Telling and choosing a message's shard, of three."""

from itertools import count, islice
from zlib import crc32

from tests.support.queues import seqs, single


def key_on(place, nth=0):
    """A key of that shard. The hash is spelled out, since stored messages depend on it."""
    keys = (key for n in count() if crc32((key := f"k{n}").encode()) % 3 == place)
    return next(islice(keys, nth, None))


def places(claim):
    """The shard of each message in a claim."""
    return {name: seq >> 52 for name, seq in seqs(claim).items()}


def put_everywhere(q, each=1):
    """Put messages with keys of their own on each shard, and return their names."""
    entries = [
        single(f"m{place}{n}", q.name, key=key_on(place, n))
        for place in range(3)
        for n in range(each)
    ]
    q.driver.put(entries)
    return [entry.id for entry in entries]
