"""What a server says about itself."""

import re
from time import monotonic

from workline.drivers.redis.link import Link
from workline.errors import BackendError

_FIELD = re.compile(
    rb"^(redis_version|server_time_usec|maxmemory|maxmemory_policy|aof_enabled):(\S+)", re.MULTILINE
)
_REPLICA = re.compile(rb"^slave\d+:ip=([^,]*),port=(\d+),state=online,", re.MULTILINE)
#: How long a survey is trusted, in seconds.
_LIFETIME = 0.25


class Survey:
    """One reading of INFO, which managed servers allow where they forbid CONFIG.

    Raises `BackendError` for a server that is too old or that may evict messages.
    """

    def __init__(self, link: Link, location: str, deadline: float) -> None:
        info: bytes = link.call((b"INFO",), deadline)
        now = monotonic()
        fields = {name.decode(): value.decode() for name, value in _FIELD.findall(info)}
        version = fields.get("redis_version", "0")
        if int(version.partition(".")[0]) < 7:
            raise BackendError(
                f"Redis at {location} is version {version}, and workline needs 7.0 or later. "
                "Upgrade it, or use Valkey."
            )
        policy = fields.get("maxmemory_policy", "")
        if policy.startswith("allkeys") and fields.get("maxmemory") != "0":
            raise BackendError(
                f"Redis at {location} has maxmemory-policy {policy}, so it may delete messages "
                "when it is full. Set maxmemory-policy to noeviction, or use another server."
            )
        self.stale_at = now + _LIFETIME
        #: Added to the monotonic clock, it gives the server's time.
        self.clock_offset = int(fields["server_time_usec"]) / 1e6 - now
        #: One that is still making its first copy can't confirm anything, and doesn't count.
        self.replicas = [(host.decode(), int(port)) for host, port in _REPLICA.findall(info)]
        self.append_only = fields.get("aof_enabled") == "1"
