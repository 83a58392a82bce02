"""Decodes one line of a session, so that a bad character costs only itself and a bad field only itself.

A line may also hold several records, if a writer died or two wrote at once.
"""

import json
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from ctxladder_core.base import limits
from ctxladder_core.base.documents import has_trailing_comma
from ctxladder_core.base.text import clip, counted
from ctxladder_core.conversation.model import Findings

T = TypeVar("T")
JsonObject = dict[str, Any]

UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_MOST_BAD_FIELDS = 16
_ERROR_PATH = re.compile(r" - at `\$([^`]*)`$")
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class LineDecoder(Generic[T]):
    """Decodes lines into a struct whose fields all have defaults."""

    def __init__(self, record: type[T], marks: Set[str] = frozenset(), shared_keys: Set[str] = frozenset()) -> None:
        """A record has one of the keys in `marks`, or all of the `shared_keys`. No object inside a record has."""
        self._record, self._marks, self._shared_keys = record, marks, shared_keys
        self._decode = msgspec.json.Decoder(record).decode

    def decode(self, raw: bytes, findings: Findings | None = None, line: int = 0) -> T | None:
        """Return the record, or None if the line holds none. What was wrong goes to `findings`."""
        try:
            return self._decode(raw)
        except (ValueError, RecursionError):
            return self._salvage(raw, findings or Findings(), line)

    def spliced(self, raw: bytes) -> list[tuple[int, int]]:
        """The start and end of each whole record in a line that is not one itself."""
        found = whole_objects(raw) if self._marks else ()
        places = [(start, end) for start, end, value in found if self._is_record(value)]
        return [(start, end) for start, end in places if raw[:start].strip() or raw[end:].strip()]

    def _is_record(self, value: JsonObject) -> bool:
        return not self._marks.isdisjoint(value) or bool(self._shared_keys and self._shared_keys <= value.keys())

    def _salvage(self, raw: bytes, findings: Findings, line: int) -> T | None:
        if not raw or raw.isspace():
            return None
        try:
            data = _lenient(raw, findings, line)
        except RecursionError:
            findings.add("TOO_DEEP", line, f"Nested deeper than the limit of {limits.NESTING}; skipped.")
            return None
        except ValueError as error:
            if count := len(self.spliced(raw)):
                message = f"Records ran together on one line; recovered {counted(count, 'whole record')} from it."
                findings.add("SPLICED_RECORDS", line, message)
            else:
                has_comma = isinstance(error, json.JSONDecodeError) and has_trailing_comma(error)
                findings.add(
                    "BAD_LINE", line, f"The line {'has a trailing comma' if has_comma else 'is not JSON'}; skipped."
                )
            return None
        for _ in range(_MOST_BAD_FIELDS):
            try:
                return msgspec.convert(data, self._record)
            except msgspec.ValidationError as error:
                path = _ERROR_PATH.search(str(error))
                if not path:
                    break
                sentence = f"The field {clip(path[1].lstrip('.'), 60)} has an unexpected type"
                with suppress(msgspec.ValidationError):  # A count may have been saved as 12.0 or "12".
                    record = msgspec.convert(data, self._record, strict=False)
                    findings.add("UNEXPECTED_FIELD", line, f"{sentence}; converted.")
                    return record
                if not _remove(data, path[1]):
                    break
                findings.add("UNEXPECTED_FIELD", line, f"{sentence}; read without it.")
        findings.add("BAD_LINE", line, "The line is JSON, but not a record; skipped.")
        return None


ANY_RECORD = LineDecoder(JsonObject)


class WholeLine:
    """The body of a part of an unknown type, since we cannot tell which of its fields matter."""

    def __init__(self, raw: bytes) -> None:
        self._raw = raw

    def take(self) -> str:
        """Only the first such part gets the line, or thousands of parts would hold thousands of copies."""
        raw, self._raw = self._raw, b""
        return raw.decode(errors="replace").strip()


def _lenient(raw: bytes, findings: Findings, line: int) -> Any:
    """Decode JSON despite the zero bytes of a crash, a cut character or half an emoji."""
    whole = raw.replace(b"\0", b"")
    data = json.loads(whole.decode("utf-8-sig", "replace"), strict=False, parse_constant=lambda _: None)
    if limits.too_deep(data):
        raise RecursionError
    text, halves = _SURROGATE.subn("\ufffd", json.dumps(data, ensure_ascii=False))
    if len(whole) < len(raw):
        findings.add("ZERO_BYTES", line, "The line holds zero bytes; read without them.")
    if halves or text.count("\ufffd") > whole.count("\ufffd".encode()) + whole.lower().count(b"\\ufffd"):
        findings.add("BAD_CHARACTER", line, "A character is damaged; it is replaced by U+FFFD.")
    return json.loads(text)


def _remove(data: Any, path: str) -> bool:
    """Delete the value at a msgspec error path."""
    steps: list[Any] = [name or int(index) for name, index in _PATH_STEP.findall(path)]
    try:
        for step in steps[:-1]:
            data = data[step]
        del data[steps[-1]]
    except (LookupError, TypeError):
        return False
    return True


_encode = msgspec.json.Encoder().encode


def compact_json(value: Any) -> str:
    return _encode(value).decode()


_MOST_FALSE_STARTS = 32
_decode = json.JSONDecoder(strict=False).raw_decode


def whole_objects(raw: bytes) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The start, end and value of each complete JSON object that lies in no other complete one."""
    text = raw.decode("latin-1")  # Places in it are those of the bytes.
    start, false_starts = text.find('{"'), 0
    while start >= 0 and false_starts < _MOST_FALSE_STARTS:
        try:
            value, end = _decode(text, start)
        except (ValueError, RecursionError):
            end, false_starts = start + 1, false_starts + 1
        else:
            yield start, end, value
        start = text.find('{"', end)
