"""What was wrong or unusual in a source, and what was done about it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_OF_A_CODE = 10


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    line: int | None
    message: str


@dataclass(frozen=True, slots=True)
class LongerBranch(Finding):
    """A branch that is left out, though it has more turns than have taken its place."""

    leaf: str
    turns: int


def longer_branch(findings: Iterable[Finding]) -> LongerBranch | None:
    branches = (finding for finding in findings if isinstance(finding, LongerBranch))
    return max(branches, key=lambda branch: branch.turns, default=None)


class Findings:
    """Collects findings. Past the first few of a code it only counts, so that garbage cannot fill memory."""

    def __init__(self) -> None:
        self._listed: list[Finding] = []
        self._counts: Counter[str] = Counter()
        self._first_unlisted: dict[str, int | None] = {}

    def add(self, code: str, line: int | None, message: str) -> None:
        self.append(Finding(code, line, message))

    def append(self, finding: Finding) -> None:
        self._counts[finding.code] += 1
        if self._counts[finding.code] <= _MOST_OF_A_CODE:
            self._listed.append(finding)
        else:
            self._first_unlisted.setdefault(finding.code, finding.line)

    def all(self) -> tuple[Finding, ...]:
        more = (
            Finding(code, line, f"{self._counts[code] - _MOST_OF_A_CODE:,} more like these, treated alike.")
            for code, line in self._first_unlisted.items()
        )
        return (*self._listed, *more)
