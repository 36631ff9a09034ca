"""What a profile counts for each source line, on one rank and joined over several."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

PHASES = ("python", "planning", "compiling", "kernels", "waiting")
ALL_LINES = ""  # the key of their sum, which also has the time outside any line


@dataclass
class Account:
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    flushes: Counter[str] = field(default_factory=Counter)  # by reason
    remarks: Counter[str] = field(default_factory=Counter)
    operations: int = 0
    sent: int = 0
    gathered: int = 0

    def __add__(self, other: "Account") -> "Account":
        return Account(
            {phase: self.seconds[phase] + other.seconds[phase] for phase in PHASES},
            self.flushes + other.flushes,
            self.remarks + other.remarks,
            self.operations + other.operations,
            self.sent + other.sent,
            self.gathered + other.gathered,
        )

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    @property
    def busy(self) -> float:
        """Ranks wait for each other, so only this tells them apart."""
        return self.total - self.seconds["waiting"]


class Row(NamedTuple):
    """The sum of some ranks' accounts, and the spread of their busy times."""

    summed: Account
    least: float
    most: float
    slowest: int

    def joined(self, other: "Row") -> "Row":
        slower = self if self.most >= other.most else other
        return Row(self.summed + other.summed, min(self.least, other.least), slower.most, slower.slowest)


class Summary(NamedTuple):
    ranks: int
    seconds: float
    rows: dict[str, Row]

    def joined(self, other: "Summary") -> "Summary":
        idle = Row(Account(), 0.0, 0.0, 0)
        rows = {line: self.rows.get(line, idle).joined(other.rows.get(line, idle)) for line in self.rows | other.rows}
        return Summary(self.ranks + other.ranks, max(self.seconds, other.seconds), rows)

    def costliest(self) -> list[tuple[str, Row]]:
        rows = [(line, row) for line, row in self.rows.items() if line != ALL_LINES]
        return sorted(rows, key=lambda item: -item[1].summed.total)


def summary_of(accounts: dict[str, Account], rank: int, seconds: float) -> Summary:
    own = {line: account + Account() for line, account in accounts.items()}  # copies, since the clock runs on
    own[ALL_LINES] = sum(own.values(), Account())
    return Summary(1, seconds, {line: Row(one, one.busy, one.busy, rank) for line, one in own.items()})
