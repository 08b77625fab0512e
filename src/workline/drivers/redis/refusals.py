"""What the server's error replies mean to the user."""

from workline.drivers.redis.scripts import FORMAT
from workline.errors import BackendError, Unavailable

_PASSING = (
    "BUSY",
    "CLUSTERDOWN",
    "DEPOSED",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "NOREPLICAS",
    "READONLY",
    "TRYAGAIN",
    "UNBLOCKED",
    "ERR WAIT",
    "ERR max number of clients",
)


def explain(reply: str, location: str) -> BackendError:
    """Turn an error reply into the exception to raise."""
    server = f"Redis at {location}"
    # The reply to an unknown command quotes its arguments, which may be a password or a message.
    reply = reply.partition(", with args")[0].rstrip(". ")
    if reply.startswith("OOM"):
        return Unavailable(
            f"{server} is full: it has reached its maxmemory. "
            "Let workers drain the backlog, or raise maxmemory."
        )
    if reply.startswith("ASK"):
        return Unavailable(
            f"{server} is still migrating slot {reply.split()[1]}. "
            "Wait for that, or run redis-cli --cluster fix if it was interrupted."
        )
    if reply.startswith("MOVED"):
        return Unavailable(
            f"{server} is part of a cluster, and slot {reply.split()[1]} is on another of its "
            "servers. Use redis+cluster:// for it."
        )
    if reply.startswith(_PASSING):
        return Unavailable(f"{server} can't serve now: {reply}. Try again, or check the server.")
    if reply.startswith(("WRONGPASS", "NOAUTH", "ERR AUTH")):
        return BackendError(
            f"{server} refused the login: the user or password is wrong or missing. "
            "Give them in the URL, as redis://USER:PASSWORD@HOST."
        )
    if reply.startswith(("NOPERM", "ERR The user executing", "ERR ACL failure")):
        return BackendError(
            f"{server} denied this user: {reply}. "
            "Grant it ~NAMESPACE:* &NAMESPACE:* +@all -@dangerous +info."
        )
    if reply.startswith("FORMAT"):
        return BackendError(
            f"{server} holds this namespace in format {reply.split()[1]}, and this version of "
            f"workline reads format {FORMAT}. Upgrade workline."
        )
    return BackendError(f"{server} refused a call: {reply}. Check the URL and the server's set-up.")
