"""A producer: `python -m tests.chaos.producer SLOT GENERATION BEGAN`.

It sends its slot's share at an even pace, going on from where the last one in its slot was killed.
"""

import asyncio
import os
import random
import sys
import time

from tests.chaos import messages as m
from tests.chaos.ledger import Event, Ledger
from tests.chaos.plan import Plan
from workline import App
from workline.errors import Unavailable

#: Each round sends a batch of plain messages, and a few of these.
SPRINKLED = [m.Plain, m.Later, m.Flaky, m.Parent, m.Then, m.Asked, m.Step, m.Latest, m.Once]
#: These go by the clock, in bursts that reach their limit and then drain: (seconds, messages).
BURSTS = {m.Paced: (5.0, m.RATE + 10), m.Capped: (1.0, 15), m.Slow: (5.0, 1)}


class Sender:
    """Sends numbered messages, and writes down each try and each confirmation."""

    def __init__(self, app, ledger, number, send_many=None):
        self._app = app
        self._ledger = ledger
        self._send_many = send_many or app.send_many
        self.number = number

    def send(self, cls, count=1):
        """Send messages of a type, or one group. Returns how many were confirmed."""
        number = self.number
        if cls is m.Then:
            parts = [(m.Then, number, 1), (m.Member, number + 1, m.GROUP_SIZE)]
        else:
            parts = [(cls, number, count)]
        batch = [m.make(each, first + n) for each, first, size in parts for n in range(size)]
        self.number += len(batch)
        for part in parts:
            self._ledger.write(Event.TRIED, *part)
        try:
            first_id = self._store(cls, batch)
        except Unavailable:
            return 0
        for part in parts:
            self._ledger.write(Event.CONFIRMED, *part, first_id)
        return len(batch)

    def _store(self, cls, batch):
        if cls is m.Then:
            return self._app.send_group(batch[1:], then=batch[0])
        options = {"delay": m.DELAY} if cls is m.Later else {}
        if len(batch) == 1:
            return self._app.send(batch[0], **options)
        return self._send_many(batch, **options)[0]


def produce(plan, slot, generation, began):
    app, loop = App(lease=plan.lease), asyncio.new_event_loop()

    def asend_many(batch, **options):
        return loop.run_until_complete(app.asend_many(batch, **options))

    ledger, number = Ledger(plan.path("ledger")), m.first_number(slot, generation)
    sender = Sender(app, ledger, number, asend_many if slot % 2 else None)
    chance, types = random.Random(f"{plan.seed} {slot} {generation}"), m.types_of(plan)
    sprinkled = [cls for cls in SPRINKLED if cls in types]
    share = -(-plan.messages // m.PRODUCERS)
    pace = share / plan.seconds
    progress = os.open(plan.path(f"progress-{slot}"), os.O_RDWR | os.O_CREAT, 0o600)
    sent = int(os.read(progress, 20) or 0)
    before = sent - 1
    while sent < share:
        time.sleep(max(0.0, began + sent / pace - time.monotonic()))
        work = [(m.Plain, chance.randint(1, max(1, int(pace / 8))))]
        for cls in chance.choices(sprinkled, k=4):
            # The ledger has only a send's first id, and these two are checked by theirs.
            work += [(cls, 1)] * 3 if cls in (m.Once, m.Asked) else [(cls, chance.randint(1, 6))]
        for cls, (period, count) in BURSTS.items():
            if cls in types and before // (pace * period) < sent // (pace * period):
                work.append((cls, count))
        before = sent
        for cls, count in work:
            while not (confirmed := sender.send(cls, count)):
                time.sleep(0.05)
            sent += confirmed
        os.pwrite(progress, b"%20d" % sent, 0)


if __name__ == "__main__":
    produce(Plan.inherited(), int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
