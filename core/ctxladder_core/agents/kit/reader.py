"""What every reader shares. An agent splits each record into pieces, and each piece becomes a measured entry.

Reading a session and fetching a body later both go through that split, so they cannot disagree.
"""

import io
import re
import warnings
from abc import abstractmethod
from datetime import datetime
from pathlib import Path
from sys import intern
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents.kit.tools import FREEFORM_KEY, parse_arguments, toolbox_of
from ctxladder_core.base import limits
from ctxladder_core.base.errors import FindingCode
from ctxladder_core.base.instants import parse_time
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    NOTE,
    OPAQUE,
    OWN_RULES,
    OWN_TEXT,
    PROMPT,
    REASONING,
    RECORDING,
    REPLY,
    RESULT,
    Act,
    Entry,
    Kind,
    Picture,
    Span,
    digest,
    without_statement,
)
from ctxladder_core.conversation.model import (
    Conversation,
    Ending,
    FailedRequests,
    Findings,
    Limit,
    Lineage,
    Objection,
    RefusedRequest,
    Trouble,
)
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.records.decoding import LineDecoder, compact_json
from ctxladder_core.records.json_lines import LineSpan
from ctxladder_core.records.session import RecordReader, without_tags
from ctxladder_core.tokens.meter import PDF, PDF_URL

R = TypeVar("R")

_SPOKEN = frozenset({PROMPT, REPLY, NOTE})
_OPENING_CHARS = 100
_TAGGED_CHARS = 4000
_LONG_RESULT = 10_000
_OTHER = Act.OTHER
_OF_THE_ACCOUNT = (Objection.LOGIN, Objection.ACCESS, Objection.MODEL)
"""A server checks these before the quota."""
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


class Piece(Struct, gc=False):
    """A part of a record. A field that `Entry` has too means the same there."""

    kind: Kind
    text: str
    call_id: str = ""
    tool: str = ""
    arguments: Any = None
    """A call's input, if it is decoded already."""
    failed: bool = False
    sender: str = ""
    qualifier: str = ""
    subject: str = ""
    """If that is not the opening of the text."""
    input_key: str = ""
    weight: int | None = None
    """Of reasoning or ciphertext, if its size in the context is not that of its text."""
    sealed: bool = False
    media_type: str = ""
    """Of a file that the model was given whole, and that is no image. `?` if it is not known."""
    side_file: str = ""
    """Where a result says that all of it was saved."""
    fault: tuple[FindingCode, str] | None = None
    """The code and the message of a finding about it."""


def call_piece(call_id: str, tool: str, arguments: Any, is_wrapped: bool = False) -> Piece:
    """`is_wrapped` is an export's word that it put a plain text into an object."""
    if is_wrapped and isinstance(arguments, dict):
        arguments = str(arguments.get(FREEFORM_KEY, ""))
    elif arguments is None:
        arguments = {}
    return Piece(CALL, arguments if type(arguments) is str else compact_json(arguments), call_id, tool, arguments)


def image_piece(url: str, call_id: str = "") -> Piece:
    """An inline image; or for one that is only linked, which no target would fetch, a note."""
    if url.startswith("data:"):
        return Piece(IMAGE, url, call_id)
    return Piece(NOTE, f"{OWN_TEXT}: an image stood here, given as {url}]", call_id)


def unknown_piece(text: str, name: str, what: str = "A block") -> Piece:
    return Piece(OPAQUE, text, fault=("UNKNOWN_BLOCK", f"{what} of the unknown type {clip(name, 40)!r}; left out."))


def stating(*keys: str) -> re.Pattern[bytes]:
    """Finds the JSON string under any of these keys."""
    return re.compile(rf'"(?:{"|".join(keys)})": ?("(?:[^"\\]++|\\.)*+")'.encode())


def skip_unknown(findings: Findings, line: int, name: str, what: str = "A record of the unknown type") -> None:
    findings.add("UNKNOWN_RECORD", line, f"{what} {clip(name, 40)!r}; skipped.")


_TO_THE_MINUTE, _TO_THE_SECOND = len("2026-06-09T14:02"), len("2026-06-09T14:02:11")
_MOST_SECONDS = 20_000
"""A session's clock then notes only its minutes."""


class EntryMaker:
    """Measures and numbers the pieces of one session."""

    def __init__(self, agent: str, findings: Findings) -> None:
        self._findings, self._describe = findings, toolbox_of(agent).describe
        self._count = 0
        self.has_made_a_prompt = False

    def entry(self, piece: Piece, span: Span, slot: int) -> Entry:
        kind, text = piece.kind, piece.text
        self._count = number = self._count + 1
        if piece.fault:
            self._findings.add(piece.fault[0], span.line, piece.fault[1])
        if kind is CALL:
            return self._call(piece, span, slot)
        if kind is RESULT:
            subject = OWN_TEXT if text.startswith(OWN_TEXT) else ""
            result = Entry(
                RESULT, number, span, slot, len(text), weigh(text), digest(text), piece.call_id or "?", piece.failed,
                subject, "", _OTHER, False, "", piece.qualifier,
            )  # fmt: skip
            is_plain = len(text) < _LONG_RESULT or text.isascii()
            return result if is_plain else replace(result, extra_bytes=len(text.encode()) - len(text))
        if kind is REASONING or piece.sealed:
            weight = weigh(text) if piece.weight is None else piece.weight
            return Entry(kind, number, span, slot, len(text), weight, digest(text), sealed=piece.sealed)
        if kind is IMAGE or kind is OPAQUE:
            return self._attached(piece, span, slot)
        if kind is not NOTE or piece.call_id:
            return self._spoken(piece, text, span, slot)
        stated, body = without_statement(text)
        note = self._spoken(piece, body, span, slot)
        # Whoever else sends a text cannot make it our standing instructions by its opening.
        if note.kind is NOTE and (stated or piece.sender):
            return replace(note, qualifier=stated or piece.sender, text=body if stated else None, act=_OTHER)
        return note

    def _spoken(self, piece: Piece, text: str, span: Span, slot: int) -> Entry:
        kind = piece.kind
        if kind in _SPOKEN and (not text or text.isspace()):
            self._findings.add("EMPTY_TEXT", span.line, "An empty text, which an API would refuse; left out.")
            return Entry(OPAQUE, self._count, span, slot, len(text), 0, digest(text), qualifier=piece.qualifier)
        if kind is PROMPT:
            self.has_made_a_prompt, subject = True, opening_of(piece.subject or text)
        else:
            subject = "" if kind is REPLY else clip(text, _OPENING_CHARS)
        act = Act.RULES if kind is NOTE and text.startswith(OWN_RULES) else _OTHER
        return Entry(
            kind, self._count, span, slot, len(text), weigh(text), digest(text), piece.call_id, False, subject, "", act,
            False, "", piece.qualifier,
        )  # fmt: skip

    def _attached(self, piece: Piece, span: Span, slot: int) -> Entry:
        """The subject of a document is for its placeholder, if an export cannot carry it."""
        text = piece.text
        entry = Entry(OPAQUE, self._count, span, slot, len(text), 0, digest(text))
        if media_type := piece.media_type or (PDF if text.startswith(PDF_URL) else ""):
            is_recording = media_type.startswith(("audio", "video"))
            what = "a PDF" if "pdf" in media_type else RECORDING if is_recording else "a file"
            return replace(entry, subject=what, call_id=piece.call_id)
        if piece.kind is IMAGE:
            return replace(entry, kind=IMAGE, call_id=piece.call_id, picture=inspect_image(text))
        return entry

    def _call(self, piece: Piece, span: Span, slot: int) -> Entry:
        text, arguments = piece.text, piece.arguments
        if arguments is None and (arguments := parse_arguments(text)) is None:
            arguments = text
        freeform = type(arguments) is not dict
        if not freeform and len(text) > 2 * limits.NESTING and _is_too_deep(arguments):
            message = f"An input is nested deeper than the limit of {limits.NESTING}; carried as text."
            self._findings.add("TOO_DEEP", span.line, message)
            freeform, arguments = True, None
        act, subject = self._describe(piece.tool, arguments)
        workdir = None if freeform else arguments.get("workdir")
        call = Entry(
            CALL, self._count, span, slot, len(text), weigh(text), digest(text), piece.call_id or "?", False, subject,
            intern(piece.tool), act, freeform, intern(workdir) if type(workdir) is str else "", piece.qualifier,
        )  # fmt: skip
        return replace(call, input_key=piece.input_key) if piece.input_key else call


class SessionState(Struct):
    """How the last turn stands, and what has gone wrong since the server's last answer."""

    ending: Ending = Ending.FINISHED
    limit: Limit | None = None
    refused: RefusedRequest | None = None
    failures: FailedRequests | None = None

    def answered(self) -> None:
        self.limit = self.refused = self.failures = None

    def history_replaced(self) -> None:
        """A compaction or a rollback leaves only the limit, which is the account's."""
        self.refused = self.failures = None

    def failed(self, trouble: Trouble | None) -> None:
        """`trouble` is what `read_error` makes of a request. A limit or a refusal shows that the server is there."""
        earlier = self.failures
        if isinstance(trouble, Limit):
            self.limit, self.failures = trouble, None
            if self.refused and self.refused.objection in _OF_THE_ACCOUNT:
                self.refused = None
        elif isinstance(trouble, RefusedRequest):
            self.refused, self.failures = trouble, None
        elif trouble and earlier:
            self.failures = replace(trouble, first_at=earlier.first_at, count=earlier.count + trouble.count)
        elif trouble:
            self.failures = trouble


class Reader(RecordReader, Generic[R]):
    """Reads a file of records of the type `R`. An agent gives it `pieces`, `take` and `lay_out`."""

    agent: ClassVar[str]
    decoder: LineDecoder[R]
    has_branches: ClassVar[bool] = False
    """Its records form a tree, and it follows `leaf`."""

    def __init__(self, path: Path, machine: Machine, leaf: str | None = None) -> None:
        """`leaf` is the record at which the branch to read ends, if not the one that the agent would resume."""
        self.path, self.machine, self.leaf = path, machine, leaf
        self.findings, self.state = Findings(), SessionState()
        self.make = EntryMaker(self.agent, self.findings)
        self.lineage: Lineage | None = None
        self.time = ""
        """The timestamp of the latest record that had one."""
        self.answered_at = ""
        """That of the latest answer from a model."""
        self._clock: list[tuple[int, str]] = []
        self._ticked = "-"
        self._sent_at: dict[int, datetime] = {}

    @staticmethod
    def pieces(record: R, raw: bytes) -> list[Piece]:
        """All that a record holds, by nothing but that record. One that keeps its bodies is not asked."""
        raise NotImplementedError

    @abstractmethod
    def take(self, record: R, raw: bytes, span: LineSpan) -> None:
        """Read the next record."""

    @abstractmethod
    def lay_out(self, findings: Findings) -> Conversation:
        """The history so far, and what is particular to the agent. `findings` are for this answer alone."""

    @property
    def has_read_a_prompt(self) -> bool:
        return self.make.has_made_a_prompt

    @classmethod
    def bodies(cls, raw: bytes) -> list[str]:
        record = cls.decoder.decode(raw)
        return [piece.text for piece in cls.pieces(record, raw)] if record else []

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        if (record := self.decoder.decode(raw, self.findings, line)) is not None:
            self.take(record, raw, LineSpan(line, file, offset, len(raw)))
            return
        for start, end in self.decoder.spliced(raw):
            self.feed(raw[start:end], file, line, offset + start)

    def conversation(self) -> Conversation:
        own, times = self.lay_out(found := Findings()), self._sent_at
        return replace(
            own,
            model=own.model or (self.lineage.model if self.lineage else None),
            lineage=self.lineage,
            leaf=self.leaf,
            started_at=min(times.values(), default=None),
            answered_at=parse_time(self.answered_at),
            last_active=parse_time(self.time),
            prompt_times={entry.number: times[entry.number] for entry in own.entries if entry.number in times},
            clock=tuple(self._clock),
            decoder=toolbox_of(self.agent),
            findings=self.findings.all() + found.all(),
            longer_branch=found.longer_branch,
        )

    def entry(self, piece: Piece, span: Span, slot: int) -> Entry:
        """Of the latest record."""
        entry = self.make.entry(piece, span, slot)
        self.sent_at(self.time, entry)
        return entry

    def sent_at(self, timestamp: str, entry: Entry) -> None:
        if not timestamp.startswith(self._ticked) and (not self._clock or entry.number > self._clock[-1][0]):
            self._clock.append((entry.number, timestamp))
            self._ticked = timestamp[: _TO_THE_SECOND if len(self._clock) < _MOST_SECONDS else _TO_THE_MINUTE] or "-"
        if entry.kind is PROMPT and (moment := parse_time(timestamp)):
            self._sent_at[entry.number] = moment


def opening_of(prompt: str) -> str:
    """A prompt's subject, which may become the title."""
    return clip(without_tags(prompt[:_TAGGED_CHARS]), _OPENING_CHARS)


def _is_too_deep(arguments: dict[str, Any]) -> bool:
    """Nearly every input is flat, which is quick to see."""
    return not {dict, list}.isdisjoint(map(type, arguments.values())) and limits.too_deep(arguments)


def data_url(media_type: str, data: str) -> str:
    """The body of an image entry."""
    return f"data:{media_type};base64,{data}"


def image_data(url: str) -> str:
    """The base64 in the body of an image entry, without any line breaks."""
    data = url.partition(",")[2]
    return "".join(data.split()) if "\n" in data or " " in data else data


def inspect_image(url: str) -> Picture:
    """Return the real type and size of an image, or an empty Picture if it is damaged.

    One that a model's API cannot decode makes every later request fail.
    """
    # Most sessions have no image, and need not wait for this. Unless it has WebP, Pillow loads every format.
    from PIL import Image, WebPImagePlugin  # noqa: F401

    try:
        data = io.BytesIO(msgspec.convert(image_data(url), bytes))
        with warnings.catch_warnings(action="ignore"), Image.open(data, formats=_FORMATS) as image:
            picture = Picture("image/jpeg" if image.format == "MPO" else f"image/{image.format}".lower(), *image.size)
            if image.format == "JPEG":
                # It has no checksums, so only decoding finds that it is cut off. An eighth of the size is quick.
                image.draft("L", (1, 1))
                image.load()
            else:
                image.verify()
    except Exception:  # Pillow raises many unrelated types on damaged data.
        return Picture()
    return picture


OBJECTIVE_TAGS = ("<objective>\n", "\n</objective>", "<untrusted_objective>\n", "\n</untrusted_objective>")


def split_objective(text: str) -> tuple[str, str, str]:
    """Of a client's statement of a goal: what comes before the objective, the objective, and what comes after."""
    for opening, closing in zip(OBJECTIVE_TAGS[::2], OBJECTIVE_TAGS[1::2], strict=True):
        before, _, rest = text.partition(opening)
        objective, closed, after = rest.partition(closing)
        if closed:
            return before + opening, objective, closing + after
    return text, "", ""


def objective_in(text: str) -> str:
    """The objective as it was typed."""
    return split_objective(text)[1].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
