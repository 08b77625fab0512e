"""One run on one kind of backend: set up, cause the faults, drain, and check."""

import re
import time
from contextlib import ExitStack, closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from tests.chaos import checker, ledger
from tests.chaos import messages as m
from tests.chaos.faults import cause_faults
from tests.chaos.fleet import STYLES, Producer, Team
from tests.chaos.ledger import Event, Ledger
from tests.chaos.producer import Sender
from tests.chaos.story import Story, Traits
from tests.support.kinds import KINDS
from tests.support.proxy import Proxy
from workline.drivers.records import STATES
from workline.errors import NoResult, Unavailable

#: The errors of a message that was alone in its worker when that was killed or froze.
_CRASH = re.compile(r"killed by SIGKILL|died or stopped answering")
#: Above any producer's.
_PROBE_GENERATION = 10**6
#: beanstalkd would sync once for every job. SIGKILL loses no write, whether it is synced or not.
_SETTINGS = {"beanstalkd": ["-F"]}
BACKENDS = {kind.name: kind for kind in KINDS if kind.shared}


class Outcome(Struct):
    """What happened, and what was wrong with it by the name of the rule."""

    story: Story
    breaches: dict[str, list[str]]
    seconds: float
    #: Jobs that beanstalkd's own log has destroyed, and the confirmed messages that they were.
    torn: int = 0
    torn_lost: int = 0

    def __str__(self):
        story = self.story
        sent = sum(send.confirmed for sends in story.sends.values() for send in sends.values())
        runs = [each for by_number in story.runs.values() for each in by_number.values()]
        repeats = sum(len(each) - len({run.attempt for run in each}) for each in runs)
        faults = ", ".join(
            f"{n} {name.replace('_', ' ')}" for name, n in story.faults.most_common()
        )
        exposed = sum(run.exposed() for each in runs for run in each) / (sum(map(len, runs)) or 1)
        lines = [
            f"{sent:,} messages through {story.faults.total():,} faults in {self.seconds:.0f} s: "
            f"{len(self.breaches.get('lost', ())) + self.torn_lost:,} lost, {repeats:,} repeats, "
            f"{len(story.revived):,} failed by crashes and retried",
            f"  faults: {faults}",
            f"  {exposed:.0%} of the runs were near enough to a fault or stall to excuse a repeat",
        ]
        if self.torn:
            lines.append(f"  the server tore {self.torn} jobs, of which {self.torn_lost} are lost")
        for rule, found in self.breaches.items():
            lines += [f"  BREACH, {rule}: {len(found):,}", *(f"    {line}" for line in found[:5])]
        return "\n".join(lines if self.breaches else [*lines, "  Every rule held."])


def run(kind, plan):
    """Carry out a plan, leaving the ledger and the logs in its folder."""
    began = time.monotonic()
    fitting = [cls.__name__ for cls, needs in m.NEEDS.items() if kind.supports(*needs)]
    plan = replace(plan, types=plan.types or fitting)
    settings = _SETTINGS.get(kind.name, ())
    with ExitStack() as stack:
        server = kind.server and stack.enter_context(kind.server(*settings, durable=True))
        backend = kind.backend(plan.folder, server)
        servers = getattr(server, "servers", [server]) if server else []
        book = stack.enter_context(closing(Ledger(plan.path("ledger"))))
        app = stack.enter_context(closing(backend.app(lease=plan.lease)))
        # A cluster's nodes give out their own addresses, so no proxy can stand before them.
        proxied = servers if [each.url for each in servers] == backend.url.split() else []
        if len(proxied) > 1:
            app.driver.warnings()  # Shards are stamped by their own addresses, not a proxy's.

        def post(make, name):
            proxies = [stack.enter_context(Proxy(each)) for each in proxied]
            url = " ".join(proxy.url for proxy in proxies) or backend.url
            env = backend.env | {"WORKLINE_URL": url}
            return stack.enter_context(closing(make(name, plan, book, env, proxies)))

        teams = [post(Team, style) for style in STYLES]
        producers = [post(Producer, slot) for slot in range(m.PRODUCERS)]
        for team in teams:
            team.start()
        for team in teams:
            team.wait_until_up()
        for producer in producers:
            producer.start()
        cause_faults(plan, book, teams, producers, servers)
        for producer in producers:
            producer.finish(timeout=120 + 2 * plan.seconds)
        ending = Ending(app, book, plan)
        if ending.drain():
            ending.probe_keys()
        for team in teams:
            team.ask_to_stop()
        for team in teams:
            team.finish()
        ending.read_results()
        found = {"left_behind": ending.left_behind(), "failed": ending.wrongly_failed}
    traits = Traits(app.driver.relayed, *map(kind.supports, ["stored_claims", "atomic_calls"]))
    story = Story(plan, traits)
    breaches = checker.check(story) | {rule: lines for rule, lines in found.items() if lines}
    torn_lost = breaches.pop("lost", ()) if len(breaches.get("lost", ())) <= ending.torn else ()
    return Outcome(story, breaches, time.monotonic() - began, ending.torn, len(torn_lost))


class Ending:
    """What is done to the backend once the faults are over."""

    def __init__(self, app, book, plan):
        self._app = app
        self._book = book
        self._plan = plan
        self._types = {cls.__name__: cls for cls in m.types_of(plan)}
        self._queues = {cls.__workline__.queue for cls in self._types.values()}
        self.wrongly_failed = []
        self.torn = 0

    def drain(self):
        """Wait until nothing is left, or nothing moves. Returns whether nothing is left."""
        last, moved_at = None, time.monotonic()
        while time.monotonic() - moved_at < self._plan.patience:
            with suppress(Unavailable):
                left = self._counts()
                if not left and last == left and not self._awaits_follow_ups():
                    return True
                if left != last:
                    last, moved_at = left, time.monotonic()
                for queue in {queue for queue, state in left if state == "failed"}:
                    self._revive(self._app.queue(queue))
            time.sleep(0.1)
        return False

    def probe_keys(self):
        """Send one more message with every key, which a key that was left held would stop."""
        for slot in range(m.PRODUCERS):
            sender = Sender(self._app, self._book, m.first_number(slot, _PROBE_GENERATION))
            for cls in self._types.values():
                for _ in range(m.KEYS if issubclass(cls, m.Keyed) else 0):
                    if sender.send(cls):
                        self._book.write(Event.PROBE, cls, sender.number - 1)
        self.drain()

    def read_results(self):
        for event, cls, number, _, id, *_ in ledger.read(self._plan.path("ledger")):
            if cls is m.Asked and event is Event.CONFIRMED:
                result = "no result"
                with suppress(NoResult):
                    result = self._app.result(id)
                self._book.write(Event.RESULT, cls, number, tag=result)

    def left_behind(self):
        return [f"{n} {state} on {queue}" for (queue, state), n in self._counts().items()]

    def _awaits_follow_ups(self):
        """On its way from one shard to another, a follow-up is in no queue's counts."""
        numbers = {m.Parent: set(), m.Child: set()}
        for event, cls, number, *_ in ledger.read(self._plan.path("ledger")):
            if event is Event.RETURNED and cls in numbers:
                numbers[cls].add(number)
        return bool(numbers[m.Parent] - numbers[m.Child])

    def _counts(self):
        """Leaves out ready ticks, since the schedule goes on sending them."""
        return {
            (queue, state): count
            for queue, stats in self._app.driver.stats(sorted(self._queues)).items()
            for state in STATES
            if (count := getattr(stats, state)) and (queue, state) != ("ticks", "ready")
        }

    def _revive(self, queue):
        if self.wrongly_failed:
            return
        failed = queue.peek("failed", 10_000)
        if odd := [each for each in failed if not _CRASH.search(each.error or "")]:
            if not self._drop_torn_jobs(queue.name):
                self.wrongly_failed = [f"{each.name} {each.value}: {each.error}" for each in odd]
            return
        for status in failed:
            self._book.write(Event.REVIVED, self._types[status.name], status.value["number"])
        queue.retry_failed()

    def _drop_torn_jobs(self, queue):
        """beanstalkd fills a job with NULs if it is killed while it writes that to its log."""
        driver = self._app.driver
        torn = driver.scan(queue, "failed", "", 10_000, b"\0").rows if driver.plain else []
        self.torn += driver.change(torn, "delete") if torn else 0
        return bool(torn)
