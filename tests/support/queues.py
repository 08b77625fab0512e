"""A driver's calls on one queue, in terms of short names instead of rows and seqs."""

from uuid import uuid4

from workline.drivers.records import STATES, Action, Entry, Limits, Settlement, Verdict, Want

#: A delay, lease or period that no test outlasts.
LONG = 1_000_000.0


def run(*names, queue="q", priority=0):
    """An entry of plain messages."""
    return Entry(queue, "\n".join(names).encode(), len(names), priority)


def single(name, queue="q", **fields):
    """An entry of one indexed message, whose name is both its id and its data."""
    return Entry(queue, name.encode(), id=name, **fields)


def want(count=1000, lease=LONG, **fields):
    """A request under a new token."""
    return Want(uuid4().hex, count, lease, **fields)


def seqs(claim):
    """The seq of each message in a claim by its name, in the order to handle them."""
    found = []
    for piece in claim.pieces if claim else ():
        lines = piece.data.decode().split("\n")
        numbered = list(zip(lines, range(piece.seq, piece.seq + piece.count), strict=True))
        found += numbered[::-1] if claim.lifo else numbered
    assert len(dict(found)) == len(found), f"A repeat in {claim}"
    return dict(found)


def names(claim):
    """The messages in a claim, in the order to handle them."""
    return list(seqs(claim))


def settlement(claim, action, *chosen, if_expired=False, busy=0.0, **fields):
    """One action on the chosen messages of a claim, or on all. `fields` go to each verdict."""
    numbers = seqs(claim)
    indexes = action in (Action.RETRY, Action.FAIL) or "result" in fields
    verdicts = [
        Verdict(action, numbers[name], id=name if indexes else "", **fields)
        for name in sorted(chosen or numbers, key=numbers.get)
    ]
    return Settlement(claim.token, verdicts, busy, if_expired)


class DriverQueue:
    """One queue of a driver. Messages are named by their data."""

    def __init__(self, driver, name="q"):
        self.driver = driver
        self.name = name

    def put(self, *names, priority=0):
        """Put a run."""
        return self.driver.put([run(*names, queue=self.name, priority=priority)])

    def put_one(self, name, **fields):
        """Put an indexed message."""
        return self.driver.put([single(name, self.name, **fields)])

    def limit(self, layer="declared", **limits):
        """Replace a layer of its settings."""
        self.driver.configure(self.name, layer, Limits(**limits))

    def exchange(self, *settlements, want=None):
        """Settle, then claim."""
        return self.driver.exchange(self.name, settlements, want)

    def ask(self, *arguments, **fields):
        """Ask for a claim, and return the whole reply."""
        return self.exchange(want=want(*arguments, **fields))

    def claim(self, *arguments, **fields):
        """Make a claim, or return None."""
        return self.ask(*arguments, **fields).claim

    def settle(self, claim, action, *chosen, **fields):
        """Apply one action, and return whether the claim was still there."""
        return not self.exchange(settlement(claim, action, *chosen, **fields)).lost

    def ack(self, claim, *chosen, **fields):
        """Settle with ACK."""
        return self.settle(claim, Action.ACK, *chosen, **fields)

    def give_back(self, claim, *chosen, **fields):
        """Settle with RETURN."""
        return self.settle(claim, Action.RETURN, *chosen, **fields)

    def retry(self, claim, *chosen, **fields):
        """Settle with RETRY."""
        return self.settle(claim, Action.RETRY, *chosen, **{"history": b"retried", **fields})

    def fail(self, claim, *chosen, **fields):
        """Settle with FAIL."""
        return self.settle(claim, Action.FAIL, *chosen, **{"history": b"failed", **fields})

    def drain(self, count=1000):
        """Claim and ack until nothing comes, and return what came."""
        handled = []
        while claim := self.claim(count):
            handled += names(claim)
            assert self.ack(claim)
        return handled

    def rows(self, state, **options):
        """Scan to the end."""
        rows, cursor = [], ""
        while cursor is not None:
            page = self.driver.scan(self.name, state, cursor, **options)
            rows += page.rows
            cursor = page.cursor
        return rows

    def listed(self, state, **options):
        """The messages that a scan gives."""
        rows = self.rows(state, **options)
        return [name for row in rows for name in row.entry.data.decode().split("\n")]

    def change(self, name, change, target=""):
        """Change an indexed message."""
        return self.driver.change([self.driver.find(name)], change, target)

    def stats(self):
        """Its `Stats`."""
        return self.driver.stats([self.name])[self.name]

    def counts(self):
        """How many messages each state has, leaving out the empty ones."""
        stats = self.stats()
        return {state: getattr(stats, state) for state in STATES if getattr(stats, state)}
