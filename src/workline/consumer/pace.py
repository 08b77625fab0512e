"""How long a claim should last, given how long the backend takes to answer."""

#: Handlers wait out a round trip for each claim, so a claim lasts this many, within these seconds.
_TRIPS, _SHORTEST, _LONGEST = 40, 0.02, 0.06
#: How much longer than that a job may stay in line.
_OVERRUN = 0.015
#: Under a rate limit, messages start within this long of the request, plus a round trip or two.
_START_WITHIN = 0.03


class Pace:
    """One consumer's measure of its backend."""

    def __init__(self) -> None:
        self._round_trip = 0.0
        self._span = _SHORTEST

    def note(self, round_trip: float) -> None:
        """Take in the seconds of an exchange."""
        self._round_trip = min(round_trip, 1.0)
        self._span += (min(max(_TRIPS * round_trip, _SHORTEST), _LONGEST) - self._span) / 4

    def span(self, limited: bool) -> float:
        """The seconds of work to claim at a time. Under a rate limit, all must start soon."""
        return _SHORTEST if limited else self._span

    @property
    def patience(self) -> float:
        """The seconds after which jobs that are still in line go back, for other workers."""
        return self._span + _OVERRUN

    def start_within(self, lag: float) -> float:
        """The seconds in which a rate limit's messages must start, if calls take `lag` to begin."""
        return _START_WITHIN + 2 * (self._round_trip + lag)
