"""How long a window of modest work gets, on one rank.

Planning an operation costs ten times as much as recording it. A loop whose turns differ, by a branch or by the lengths
of its slices, never fills a long window in the same way twice, but it repeats short ones.
"""

LENGTHS = (512, 64, 16)  # operations
MODEST = 1 << 18  # points: larger work outweighs its planning, and may be blocked
_PATIENCE = 1600  # operations planned anew, after which windows get shorter
_RELIEF = 8  # so many repeated operations make up for one that is planned
_FIRST_TRIAL, _LAST_TRIAL = 1 << 16, 1 << 20  # operations in short windows, until long ones are tried again


class Pace:
    def __init__(self) -> None:
        self._level = self._planned = self._since_trial = 0
        self._next_trial = _FIRST_TRIAL

    def after(self, count: int, planned: bool) -> int:
        """The length of the next windows, once a full one has run so many operations."""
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
        return LENGTHS[self._level]
