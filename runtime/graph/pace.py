"""How long a window of modest work gets, on one rank.

Planning an operation costs ten times as much as recording it. A loop whose turns differ, by a branch or by the lengths
of its slices, never fills a long window in the same way twice, but it repeats short ones.
"""

from collections import defaultdict

from ...kernels.policy import LENGTH_TRIALS, MODEST_POINTS, PLANNING_PATIENCE, PLANNING_RELIEF, WINDOW_LENGTHS

_FIRST_TRIAL, _LAST_TRIAL = LENGTH_TRIALS


class Pace:
    """That of the loops on arrays of about one size."""

    def __init__(self) -> None:
        self._level = self._planned = self._since_trial = 0
        self._next_trial = _FIRST_TRIAL

    @property
    def length(self) -> int:
        return WINDOW_LENGTHS[self._level]

    def note(self, count: int, planned: bool) -> None:
        """A full window has run so many operations."""
        self._planned = max(self._planned + (count if planned else -count // PLANNING_RELIEF), 0)
        if self._planned > PLANNING_PATIENCE and self._level + 1 < len(WINDOW_LENGTHS):
            self._level, self._planned = self._level + 1, 0
        if self._level:
            self._since_trial += count
        elif not self._planned:
            self._next_trial = _FIRST_TRIAL
        if self._since_trial > self._next_trial:
            self._level = self._planned = self._since_trial = 0
            self._next_trial = min(2 * self._next_trial, _LAST_TRIAL)


_paces: defaultdict[int, Pace] = defaultdict(Pace)


def of_work(points: int) -> Pace | None:
    """For a window whose largest operation has so many."""
    return _paces[points.bit_length() // 3] if points < MODEST_POINTS else None


def forget_paces() -> None:
    _paces.clear()
