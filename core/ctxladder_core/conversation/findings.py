"""What was wrong or unusual in a source, and what was done about it."""

from collections import Counter

from msgspec import Struct

from ctxladder_core.base.documents import Document

_MOST_OF_A_CODE = 10


class Finding(Document):
    code: str
    line: int | None
    message: str


class LongerBranch(Struct, frozen=True):
    """A branch that is left out, though it has more turns than have taken its place."""

    finding: Finding
    leaf: str
    turns: int


class Findings:
    """Collects findings. Past the first few of a code it only counts, so that garbage cannot fill memory."""

    def __init__(self) -> None:
        self._listed: list[Finding] = []
        self._counts: Counter[str] = Counter()
        self._first_unlisted: dict[str, int | None] = {}
        self.longer_branch: LongerBranch | None = None

    def add(self, code: str, line: int | None, message: str) -> None:
        self.append(Finding(code, line, message))

    def append(self, finding: Finding) -> None:
        self._counts[finding.code] += 1
        if self._counts[finding.code] <= _MOST_OF_A_CODE:
            self._listed.append(finding)
        else:
            self._first_unlisted.setdefault(finding.code, finding.line)

    def add_longer_branch(self, branch: LongerBranch) -> None:
        self.append(branch.finding)
        self.longer_branch = max(self.longer_branch or branch, branch, key=lambda each: each.turns)

    def all(self) -> tuple[Finding, ...]:
        more = (
            Finding(code, line, f"{self._counts[code] - _MOST_OF_A_CODE:,} more like these, treated alike.")
            for code, line in self._first_unlisted.items()
        )
        return (*self._listed, *more)
