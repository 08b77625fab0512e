"""The faults. Each runs in a thread of its own and undoes itself, so they overlap freely."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil

from tests.chaos.ledger import Event, tally
from tests.support.proxy import Proxy

#: How often each is drawn, in parts of the whole.
OF_PROCESSES = {
    "kill_worker": 26,
    "freeze_worker": 16,
    "kill_supervisor": 7,
    "freeze_supervisor": 4,
    "freeze_team": 3,
    "stop_supervisor": 2,
    "kill_producer": 6,
    "freeze_producer": 4,
}
OF_SERVERS = {"kill_server": 1.5, "restart_server": 0.5, "freeze_server": 1}
OF_NETWORK = {"drop_request": 10, "drop_reply": 14, "cut_connections": 3, "silence_network": 3}
#: How many seconds of load the handlers may be behind, and how long a fault then waits for them.
_LAG = 4.0


class NoTarget(Exception):
    """What a fault was aimed at is down already, so another is drawn."""


def cause_faults(plan, ledger, teams, producers, servers):
    """Cause all of a plan's faults, and return when the last has been undone."""
    weights = OF_PROCESSES | (OF_SERVERS if servers else {})
    weights |= OF_NETWORK if teams[0].proxies else {}
    weights = {name: weights[name] for name in plan.troubles or weights}
    chance = random.Random(plan.seed)
    # Every kind comes at least once, even in a short run.
    names = [*weights, *chance.choices(list(weights), list(weights.values()), k=plan.faults)]
    names = chance.sample(names[: plan.faults], plan.faults)
    moments = sorted(chance.uniform(0, plan.seconds) for _ in names)
    locks = {server: threading.Lock() for server in servers}

    def cause(name, seed):
        own = random.Random(seed)
        for tries in range(1, 600):
            with suppress(NoTarget, psutil.NoSuchProcess):
                return getattr(Fault(name, own, plan, ledger, teams, producers, locks), name)()
            time.sleep(0.1)
            if tries % 10 == 0:
                [name] = own.choices(list(weights), list(weights.values()))
        raise AssertionError("For a minute, there was nothing left to cause a fault in")

    with ThreadPoolExecutor(64) as pool:
        running = []
        for name, _ in zip(names, _paced(plan, moments), strict=True):
            running.append(pool.submit(cause, name, chance.random()))
            for done in [each for each in running if each.done()]:
                running.remove(done)
                done.result()
        for each in running:
            each.result()


def _paced(plan, moments):
    """Yield at each moment, but wait for handlers that lag, so that faults span the whole load."""
    began = time.monotonic()
    with closing(tally(plan.path("ledger"), Event.RETURNED)) as handled:
        for moment in moments:
            time.sleep(max(0.0, began + moment - time.monotonic()))
            due, since = 0.95 * plan.messages * (moment - _LAG) / plan.seconds, time.monotonic()
            while next(handled) < due and time.monotonic() - since < _LAG:
                time.sleep(0.02)
            began += time.monotonic() - since
            yield


class Fault:
    """One try at a fault. It counts only if it finds its target."""

    def __init__(self, name, chance, plan, ledger, teams, producers, server_locks):
        self._name = name
        self._chance = chance
        self._lease = plan.lease
        self._ledger = ledger
        self._teams = teams
        self._producers = producers
        self._server_locks = server_locks

    def kill_worker(self):
        team = self._pick(self._teams)
        worker = self._pick(team.workers())
        team.kill(worker.pid, worker.kill)
        self._count()

    def freeze_worker(self):
        workers = self._pick(self._teams).workers()
        self._freeze([self._pick([w for w in workers if w.status() != psutil.STATUS_STOPPED])])

    def kill_supervisor(self):
        with self._post(self._teams) as team:
            team.crash()

    def freeze_supervisor(self):
        with self._post(self._teams) as team:
            self._freeze([psutil.Process(team.process.pid)], count=False)

    def freeze_team(self):
        with self._post(self._teams) as team:
            self._freeze([psutil.Process(team.process.pid), *team.workers()], count=False)

    def stop_supervisor(self):
        """A deploy, which must cost nothing."""
        with self._post(self._teams) as team:
            team.ask_to_stop()
            team.finish()
            team.start()

    def kill_producer(self):
        with self._post(self._producers) as producer:
            producer.crash()

    def freeze_producer(self):
        with self._post(self._producers) as producer, suppress(psutil.NoSuchProcess):
            self._freeze([psutil.Process(producer.process.pid)], count=False)

    def kill_server(self):
        with self._outage() as server:
            server.kill()
            time.sleep(self._chance.uniform(0, self._lease / 2))
            server.start()

    def restart_server(self):
        with self._outage() as server:
            server.restart()

    def freeze_server(self):
        with self._outage() as server:
            server.freeze()
            self._linger()
            server.thaw()

    def drop_request(self):
        self._drop(Proxy.drop_request)

    def drop_reply(self):
        self._drop(Proxy.drop_reply)

    def cut_connections(self):
        with self._network() as proxy:
            proxy.cut()

    def silence_network(self):
        with self._network(cuts=False) as proxy:
            proxy.go_silent()
            self._linger()
            proxy.heal()

    def _drop(self, arm):
        with self._network() as proxy:
            before, deadline = proxy.dropped, time.monotonic() + self._lease
            # Now and then the connection is left open and silent, until its client gives up.
            arm(proxy, cut=self._chance.random() > 0.04)
            while proxy.dropped == before and time.monotonic() < deadline:
                time.sleep(0.005)
            proxy.heal()
            if proxy.dropped == before:
                raise NoTarget

    def _count(self):
        self._ledger.write(Event.FAULT, tag=self._name)

    def _pick(self, targets):
        if not targets:
            raise NoTarget
        return self._chance.choice(targets)

    def _linger(self):
        """Half of all pauses are too short to lose a claim, and half are long enough."""
        low, high = self._chance.choice([(0.05, 0.4), (1.2, 2.2)])
        time.sleep(self._chance.uniform(low, high) * self._lease)

    def _freeze(self, processes, count=True):
        _signal(processes, signal.SIGSTOP)
        if count:
            self._count()
        self._linger()
        _signal(processes, signal.SIGCONT)

    @contextmanager
    def _network(self, cuts=True):
        post = self._pick(self._live([*self._teams, *self._producers]))
        with _alone(post.network_lock):
            since, first = time.monotonic(), post.process.pid
            try:
                yield self._pick(post.proxies)
            finally:
                for pid in {first, post.process.pid} if cuts else ():
                    self._ledger.write_span(Event.CUT, since, pid)
            self._count()

    def _live(self, posts):
        return [post for post in posts if post.process.running]

    @contextmanager
    def _post(self, posts):
        post = self._pick(self._live(posts))
        with _alone(post.lock):
            self._count()
            yield post

    @contextmanager
    def _outage(self):
        server = self._pick(list(self._server_locks))
        with _alone(self._server_locks[server]):
            self._count()
            since, process = time.monotonic(), server.process
            yield server
            self._ledger.write_span(Event.OUTAGE, since)
            if server.process is not process:
                self._ledger.write_span(Event.CUT, since)


@contextmanager
def _alone(lock):
    if not lock.acquire(blocking=False):
        raise NoTarget
    try:
        yield
    finally:
        lock.release()


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
