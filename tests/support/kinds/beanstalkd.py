from tests.support.backends import Kind
from tests.support.servers import BeanstalkdServer

#: What the other backends do and no call asks for by name. A test names these in `needs` too.
LACKING = {
    # A claim outlives its connection, and any process can see and settle it.
    "stored_claims",
    # A call takes effect wholly or not at all, and once when it is sent again.
    "atomic_calls",
    # A message keeps its seq, and so its very place, when its history changes.
    "exact_place",
    # Delays and ages are finer than a second.
    "exact_times",
    # `sent`, `done`, `runs` and `busy` count just what they say.
    "exact_counters",
    # Every priority of 32 bits is accepted.
    "all_priorities",
    # A row may hold several messages.
    "runs",
}


class BeanstalkdKind(Kind):
    def supports(self, *features):
        return LACKING.isdisjoint(features) and super().supports(*features)


BUT = {
    # Some of its junk is JSON, which is a plain value here.
    "test_unreadable_bytes_fail_at_once_and_are_kept_and_harm_no_neighbour",
}

KINDS = [
    BeanstalkdKind("beanstalkd", "beanstalkd://127.0.0.1", BeanstalkdServer, but=frozenset(BUT))
]
