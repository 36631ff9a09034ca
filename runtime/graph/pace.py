"""How long a window of modest work gets, on one rank.

Planning an operation costs ten times as much as recording it. A loop whose turns differ, by a branch or by the lengths
of its slices, never fills a long window in the same way twice, but it repeats short ones.
"""

from collections import defaultdict

LENGTHS = (512, 64, 16)  # operations
_MODEST = 1 << 18  # points: larger work outweighs its planning, and may be blocked
_PATIENCE = 3000  # operations planned anew, after which windows get shorter
_RELIEF = 8  # so many repeated operations make up for one that is planned
_FIRST_TRIAL, _LAST_TRIAL = 1 << 16, 1 << 20  # operations in short windows, until long ones are tried again


class Pace:
    """That of the loops on arrays of about one size."""

    def __init__(self) -> None:
        self._level = self._planned = self._since_trial = 0
        self._next_trial = _FIRST_TRIAL

    @property
    def length(self) -> int:
        return LENGTHS[self._level]

    def note(self, count: int, planned: bool) -> None:
        """A full window has run so many operations."""
        self._planned = max(self._planned + (count if planned else -count // _RELIEF), 0)
        if self._planned > _PATIENCE and self._level + 1 < len(LENGTHS):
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
    return _paces[points.bit_length() // 3] if points < _MODEST else None


def forget_paces() -> None:
    _paces.clear()
