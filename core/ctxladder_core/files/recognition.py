"""Tells which provider wrote a file, from its first records."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import ctxladder_core.limits as limits
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.errors import InputError
from ctxladder_core.files.opening import open_session_file, too_large
from ctxladder_core.providers.base import Provider, Record
from ctxladder_core.providers.lines import LineDecoder
from ctxladder_core.providers.registry import PROVIDERS

_MOST_LINES = 2_000
_MOST_BYTES = 16 * limits.MIB
_ANY_RECORD = LineDecoder(Record)


def lines_of(file: IO[bytes], offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each line from `offset` on, with its own offset. A byte-order mark is no part of the first."""
    file.seek(offset)
    if offset == 0:
        offset = file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
    readline, most = file.readline, limits.LINE_BYTES
    while raw := readline(most + 1):
        size = len(raw)
        if size > most:
            raise too_large("a line", most)
        yield raw, offset
        offset += size


def first_line(file: IO[bytes]) -> bytes:
    lines = zip(range(_MOST_LINES), lines_of(file), strict=False)
    return next((raw for _, (raw, _) in lines if not raw.isspace()), b"")


def first_line_of(path: Path) -> bytes:
    """Nothing, if the file cannot be read."""
    try:
        with open_session_file(path, Findings(), first=limits.MIB) as file:
            return first_line(file)
    except (OSError, InputError):
        return b""


def recognise(file: IO[bytes]) -> tuple[Provider, bytes | None]:
    """Return the provider and, if the file is one JSON document and not lines, that document as a record."""
    opening = first_line(file).strip()
    # Lines of a pretty-printed document may be records by themselves, so the document goes first.
    may_be_document = opening.startswith(b"[") or (opening.startswith(b"{") and not opening.endswith(b"}"))
    size = file.seek(0, 2)
    if may_be_document and size <= limits.MESSAGE_LIST_BYTES:
        file.seek(0)
        whole = file.read().removeprefix(codecs.BOM_UTF8)
        document = b'{"messages":%b}' % whole if opening.startswith(b"[") else whole
        if (provider := _provider_of(document)) and provider.reader.keeps_bodies:
            return provider, document
        # An indented second line shows a document. Otherwise the first line may be a torn record.
        if opening in (b"[", b"{") and not whole.lstrip()[1:].lstrip(b"\r\n").startswith(b'{"'):
            raise InputError("UNRECOGNISED", f"{_NOT_A_SESSION}: {_why_not(document)}")
    for _, (raw, offset) in zip(range(_MOST_LINES), lines_of(file), strict=False):
        if provider := _provider_of(raw):
            if provider.reader.keeps_bodies and size > limits.MESSAGE_LIST_BYTES:
                raise too_large("a list of messages", limits.MESSAGE_LIST_BYTES)
            return provider, None
        if offset > _MOST_BYTES:
            break
    if may_be_document and size > limits.MESSAGE_LIST_BYTES:
        raise too_large("a list of messages", limits.MESSAGE_LIST_BYTES)
    if not opening:
        raise InputError("EMPTY", "the file is empty")
    raise InputError("UNRECOGNISED", f"{_NOT_A_SESSION}: expected UTF-8, with one JSON record before each LF or CRLF")


_NOT_A_SESSION = "not a session of a known client, nor a list of messages"


def _provider_of(raw: bytes) -> Provider | None:
    # A record that needs zero bytes taken out of every character is UTF-16, not a damaged line.
    record = None if b"\0" in raw[:4] and b'"\0' in raw else _ANY_RECORD.decode(raw)
    return next((provider for provider in PROVIDERS.values() if record and provider.recognises(record)), None)


def _why_not(document: bytes) -> str:
    if _ANY_RECORD.decode(document) is None:
        return "it is not one valid JSON document, and a client's session has one record on each line"
    return "this JSON document holds no messages, and a client's session has one record on each line"


def is_record(raw: bytes) -> bool:
    return _ANY_RECORD.decode(raw) is not None
