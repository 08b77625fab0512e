"""The rules. Each reads a story, and yields a line for every breach that it finds."""

from collections import defaultdict
from itertools import pairwise
from math import inf

from tests.chaos import messages as m

#: Delays are on the backend's wall clock and the ledger is on the monotonic one.
_CLOCKS_DIFFER = 0.01


def lost(story):
    """Every confirmed message was handled, unless its key option lets another stand in for it."""
    for cls, sends in story.sends.items():
        if cls not in (m.Latest, m.Once):
            for number, send in sends.items():
                if send.confirmed and story.done_at(cls, number) == inf:
                    yield _about(story, cls, number, "was confirmed and never handled")
    handled = {run.id for run in story.all_runs(m.Once) if run.returned}
    for number, send in story.sends[m.Once].items():
        if send.confirmed and send.id not in handled:
            yield _about(story, m.Once, number, f"was given the id {send.id}, which never ran")
    sends = story.sends[m.Latest]
    for numbers in _by_key(m.Latest, sends):
        if confirmed := [number for number in numbers if sends[number].confirmed]:
            # One that wasn't confirmed may have been stored at any later time, and replaced it.
            last = confirmed[-1]
            heirs = [last, *(number for number in numbers if not sends[number].confirmed)]
            if not any(sends[last].tried_at < story.done_at(m.Latest, n) < inf for n in heirs):
                yield _about(story, m.Latest, last, "was its key's latest and never handled")
    for number in story.runs[m.Parent]:
        if story.done_at(m.Child, number) == inf:
            yield _about(story, m.Parent, number, "had no follow-up")


def invented(story):
    """Nothing ran that nobody had sent."""
    for cls, runs in story.runs.items():
        if cls is not m.Tick:
            for number in runs.keys() - story.sends[m.Parent if cls is m.Child else cls].keys():
                yield _about(story, cls, number, "was never sent")


def repeated(story):
    """A run is followed by another only if it raised, or a fault had taken its claim by then."""
    for cls, messages in story.runs.items():
        for number, runs in messages.items():
            if len(runs) == 1 or story.copied(cls, number):
                continue
            for first, second in pairwise(run for run in runs if not run.stale):
                retry = first.end < inf and not first.returned and second.attempt != first.attempt
                if not (retry or first.exposed(by=second.start)):
                    yield _about(story, cls, number, "ran again with no fault to explain it")


def miscounted(story):
    """Each exception uses one attempt. A crash uses none, and a late retry takes none back."""
    for cls, messages in story.runs.items():
        for number, runs in messages.items() if cls is not m.Plain else ():
            raised = {run.attempt for run in runs if run.end < inf and not run.returned}
            if any(run.attempt > 1 and run.attempt - 1 not in raised for run in runs):
                yield _about(story, cls, number, "lost an attempt")
            attempts = [run.attempt for run in runs if not run.stale]
            restarted = (cls, number) in story.revived or story.copied(cls, number)
            if attempts != sorted(attempts) and not restarted:
                yield _about(story, cls, number, "went back to an earlier attempt")


def unfenced(story):
    """Follow-ups and results come from one run: the one that had the last claim."""
    effects = [(m.Asked, number, {tag}) for number, tag in story.results.items()]
    effects += [(m.Parent, n, {run.id for run in runs}) for n, runs in story.runs[m.Child].items()]
    for cls, number, tags in effects:
        runs = story.runs[cls].get(number, [])
        winners = [run for run in runs if run.tag in tags]
        if story.copied(cls, number):
            continue
        if len(tags) > 1:
            yield _about(story, cls, number, f"had {len(tags)} follow-ups")
        elif not winners:
            yield _about(story, cls, number, f"left {tags}, which none of its runs made")
        elif any(run.start > winners[0].start and not run.stale for run in runs):
            yield _about(story, cls, number, f"took the late ack of {winners[0]}")


def stored_twice(story):
    """A send, a tick or a group's `then` makes one message, and so has one id."""
    for cls, messages in story.runs.items():
        for number, runs in messages.items():
            if len(runs) > 1 and cls is not m.Child and len({run.id for run in runs}) > 1:
                yield _about(story, cls, number, "was sent twice")


def disordered(story):
    """A key's messages run one at a time, in the order sent."""
    for cls in (m.Step, m.Latest):
        sends, runs = story.sends[cls], story.runs[cls]
        for numbers in _by_key(cls, runs):
            yield from _crowded(cls, [run for number in numbers for run in runs[number]], 1)
            # A send that wasn't confirmed has no known place in the order.
            for old, new in pairwise(n for n in numbers if n in sends and sends[n].confirmed):
                began = runs[new][0].start
                if cls is m.Step and began < story.done_at(cls, old):
                    yield _about(story, cls, new, f"began before {old} was done")
                elif any(run.start > began and not run.stale for run in runs[old]):
                    yield _about(story, cls, old, f"ran after {new} had begun")


def not_unique(story):
    """While a message waits or runs, it turns others of its key away, and no longer than that."""
    sends, runs = story.sends[m.Once], story.runs[m.Once]
    for numbers in _by_key(m.Once, runs):
        confirmed = [n for n in numbers if n in sends and sends[n].confirmed]
        for old, new in pairwise(confirmed):
            gave_way = (m.Once, old) in story.revived  # A failed message frees its key.
            if sends[new].confirmed_at < story.done_at(m.Once, old) and not gave_way:
                yield _about(story, m.Once, new, f"was stored while {old} held its key")
    for cls, number in story.probes:
        if story.done_at(cls, number) == inf:
            yield _about(story, cls, number, "found its key still held")


def early(story):
    """Delays are waited out, and `then` waits for every member."""
    for number, runs in story.runs[m.Later].items():
        send = story.sends[m.Later].get(number)
        if send and runs[0].start < send.tried_at + m.DELAY - _CLOCKS_DIFFER:
            yield _about(story, m.Later, number, "ran before its delay was over")
    for number, runs in story.runs[m.Then].items():
        members = range(number + 1, number + 1 + m.GROUP_SIZE)
        if runs[0].start < max(story.done_at(m.Member, member) for member in members):
            yield _about(story, m.Then, number, "ran before its members were done")


def over_limit(story):
    """The rate and `max_running` bind all workers together."""
    yield from _crowded(m.Capped, story.all_runs(m.Capped), m.MAX_RUNNING)
    starts = sorted(run.start for run in story.all_runs(m.Paced) if not run.life.held_up(run.start))
    for first, last in zip(starts, starts[m.RATE :], strict=False):
        if last - first < 1 - story.plan.slack:
            yield f"{m.RATE + 1} Paced began in the {last - first:.3f} s from {first:.3f}"


def died(story):
    """No worker ended but by a kill or a stop."""
    for life in story.lives:
        if life.worked and not life.left and life.died_at == inf:
            yield f"Worker {life.pid} died by itself after {life.pulses[-1]:.3f}"


RULES = [
    *(lost, invented, repeated, miscounted, unfenced, stored_twice),
    *(disordered, not_unique, early, over_limit, died),
]


def check(story):
    """The breaches, by the name of their rule."""
    return {rule.__name__: found for rule in RULES if (found := list(rule(story)))}


def _by_key(cls, numbers):
    keys = defaultdict(list)
    for number in sorted(numbers):
        keys[m.key_of(cls, number)].append(number)
    return keys.values()


def _crowded(cls, runs, most):
    """A run that may have lost its claim doesn't count: nothing can stop a frozen handler."""
    running = []
    for run in sorted(runs, key=lambda run: run.start):
        if not run.stale:
            running = [r for r in running if r.end > run.start and not r.exposed(by=run.start)]
            running.append(run)
            if len(running) > most:
                yield f"{cls.__name__} ran {len(running)} at once: {'; '.join(map(str, running))}"


def _about(story, cls, number, news):
    runs = "; ".join(map(str, story.runs[cls].get(number, ()))) or "no runs"
    return f"{cls.__name__} {number} {news} ({runs})"
