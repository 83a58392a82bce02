"""What was wrong or unusual in a source, and what was done about it."""

from collections import Counter
from dataclasses import dataclass

_MOST_OF_A_CODE = 10


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    line: int | None
    message: str


class Findings:
    """Collects findings. Past the first few of a code it only counts, so that garbage cannot fill memory."""

    def __init__(self) -> None:
        self._listed: list[Finding] = []
        self._counts: Counter[str] = Counter()
        self._first_unlisted: dict[str, int | None] = {}

    def add(self, code: str, line: int | None, message: str) -> None:
        self._counts[code] += 1
        if self._counts[code] <= _MOST_OF_A_CODE:
            self._listed.append(Finding(code, line, message))
        else:
            self._first_unlisted.setdefault(code, line)

    def all(self) -> tuple[Finding, ...]:
        more = (
            Finding(code, line, f"{self._counts[code] - _MOST_OF_A_CODE:,} more like these, treated alike.")
            for code, line in self._first_unlisted.items()
        )
        return (*self._listed, *more)
