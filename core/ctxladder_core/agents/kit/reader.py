"""What every reader shares: from a piece of a record to a measured, numbered entry.

One that a model's API cannot decode makes every later request fail.
"""

import io
import warnings
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from sys import intern
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.base import limits
from ctxladder_core.base.instants import parse_time
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    NOTE,
    OPAQUE,
    OWN_RULES,
    OWN_TEXT,
    PROMPT,
    REPLY,
    RESULT,
    Act,
    Entry,
    Kind,
    Picture,
    Span,
    digest,
)
from ctxladder_core.conversation.model import Findings
from ctxladder_core.conversation.senders import without_statement
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.records.decoding import LineDecoder
from ctxladder_core.records.session import Reader, without_tags
from ctxladder_core.tokens.meter import PDF, PDF_URL

_SPOKEN = frozenset({PROMPT, REPLY, NOTE})
_OPENING_CHARS = 100
_TAGGED_CHARS = 4000
_LONG_RESULT = 10_000


class EntryMaker:
    def __init__(self, findings: Findings, toolbox: Toolbox) -> None:
        self._findings, self._describe = findings, toolbox.describe
        self._count = 0
        self.has_made_a_prompt = False

    def text(self, kind: Kind, text: str, span: Span, slot: int, call_id: str = "", sender: str = "") -> Entry:
        """An entry that is a text and nothing more, or an image. Only a note has a `sender`."""
        if kind in (IMAGE, OPAQUE) and text.startswith(PDF_URL):
            return self.document(text, span, slot, PDF, call_id)
        if kind is not NOTE or call_id:
            return self._text(kind, text, span, slot, call_id)
        stated, body = without_statement(text)
        note = self._text(kind, body, span, slot, call_id)
        # Whoever else sends a text cannot make it our standing instructions by its opening.
        if note.kind is NOTE and (stated or sender):
            return replace(note, qualifier=stated or sender, text=body if stated else None, act=Act.OTHER)
        return note

    def _text(self, kind: Kind, text: str, span: Span, slot: int, call_id: str) -> Entry:
        self._count += 1
        if kind is IMAGE:
            picture = inspect_image(text)
            return Entry(kind, self._count, span, slot, len(text), 0, digest(text), call_id, picture=picture)
        if kind in _SPOKEN and (not text or text.isspace()):
            self._findings.add("EMPTY_TEXT", span.line, "An empty text, which an API would refuse; left out.")
            kind = OPAQUE
        if kind is OPAQUE:
            return Entry(kind, self._count, span, slot, len(text), 0, digest(text))
        self.has_made_a_prompt |= kind is PROMPT
        subject = "" if kind is REPLY else opening_of(text) if kind is PROMPT else clip(text, _OPENING_CHARS)
        entry = Entry(kind, self._count, span, slot, len(text), weigh(text), digest(text), call_id, False, subject)
        return replace(entry, act=Act.RULES) if kind is NOTE and text.startswith(OWN_RULES) else entry

    def document(self, text: str, span: Span, slot: int, media_type: str, call_id: str = "") -> Entry:
        """A file that the model was given whole. Its subject is for the placeholder, if an export cannot carry it."""
        what = "a PDF" if "pdf" in media_type else "a recording" if "audio" in media_type else "a file"
        return replace(self._text(OPAQUE, text, span, slot, ""), subject=what, call_id=call_id)

    def hidden(self, kind: Kind, text: str, span: Span, slot: int, weight: int, sealed: bool = False) -> Entry:
        """An entry whose size in the context is not that of its text: reasoning, or ciphertext."""
        self._count += 1
        return Entry(kind, self._count, span, slot, len(text), weight, digest(text), sealed=sealed)

    def call(
        self, text: str, span: Span, slot: int, call_id: str, tool: str, arguments: Any, qualifier: str = ""
    ) -> Entry:
        """A call. `text` is its input as the model wrote it, and `arguments` the same decoded."""
        self._count += 1
        freeform = type(arguments) is not dict
        if not freeform and len(text) > 2 * limits.NESTING and _is_too_deep(arguments):
            message = f"An input is nested deeper than the limit of {limits.NESTING}; carried as text."
            self._findings.add("TOO_DEEP", span.line, message)
            freeform, arguments = True, None
        act, subject = self._describe(tool, arguments)
        workdir = None if freeform else arguments.get("workdir")
        return Entry(
            CALL, self._count, span, slot, len(text), weigh(text), digest(text), call_id or "?",
            False, subject, intern(tool), act, freeform, intern(workdir) if type(workdir) is str else "", qualifier,
        )  # fmt: skip

    def result(self, text: str, span: Span, slot: int, call_id: str, failed: bool) -> Entry:
        self._count += 1
        subject = OWN_TEXT if text.startswith(OWN_TEXT) else ""
        entry = Entry(
            RESULT, self._count, span, slot, len(text), weigh(text), digest(text), call_id or "?", failed, subject
        )
        is_plain = len(text) < _LONG_RESULT or text.isascii()
        return entry if is_plain else replace(entry, extra_bytes=len(text.encode()) - len(text))


class EntryReader(Reader):
    """The base of an agent's reader."""

    has_branches: ClassVar[bool] = False
    """Its records form a tree, and it follows `leaf`."""

    def __init__(self, path: Path, toolbox: Toolbox) -> None:
        self.path, self.toolbox = path, toolbox
        self.findings = Findings()
        self.make = EntryMaker(self.findings, toolbox)
        self.leaf: str | None = None
        """The record at which the branch to read ends, if not the one that the agent would resume."""
        self._sent_at: dict[int, datetime] = {}

    @property
    def has_read_a_prompt(self) -> bool:
        return self.make.has_made_a_prompt

    def feed_spliced(self, decoder: LineDecoder[Any], raw: bytes, file: int, line: int, offset: int) -> None:
        """Read the whole records in a line that did not decode."""
        for start, end in decoder.spliced(raw):
            self.feed(raw[start:end], file, line, offset + start)

    def sent_at(self, timestamp: str, prompt: Entry) -> Entry:
        """Note when a prompt was sent, and return it."""
        if prompt.kind is PROMPT and (moment := parse_time(timestamp)):
            self._sent_at[prompt.number] = moment
        return prompt

    def prompt_times(self, entries: Iterable[Entry]) -> dict[int, datetime]:
        """The times that were noted of the prompts among `entries`."""
        times = self._sent_at
        return {entry.number: times[entry.number] for entry in entries if entry.number in times}


def opening_of(prompt: str) -> str:
    """A prompt's subject, which may become the title."""
    return clip(without_tags(prompt[:_TAGGED_CHARS]), _OPENING_CHARS)


def _is_too_deep(arguments: dict[str, Any]) -> bool:
    """Nearly every input is flat, which is quick to see."""
    return not {dict, list}.isdisjoint(map(type, arguments.values())) and limits.too_deep(arguments)


_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def data_url(media_type: str, data: str) -> str:
    """The body of an image entry."""
    return f"data:{media_type};base64,{data}"


def image_data(url: str) -> str:
    """The base64 in the body of an image entry, without any line breaks."""
    data = url.partition(",")[2]
    return "".join(data.split()) if "\n" in data or " " in data else data


def inspect_image(url: str) -> Picture:
    """Return the real type and size of an image, or an empty Picture if it is damaged."""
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


def image_piece(url: str) -> tuple[Kind, str]:
    """An inline image; or for one that is only linked, which no target would fetch, a note."""
    return (IMAGE, url) if url.startswith("data:") else (NOTE, f"{OWN_TEXT}: an image stood here, given as {url}]")


TAGS = ("<objective>\n", "\n</objective>", "<untrusted_objective>\n", "\n</untrusted_objective>")


def split(text: str) -> tuple[str, str, str]:
    """What comes before the objective, the objective as it stands between its tags, and what comes after."""
    for opening, closing in zip(TAGS[::2], TAGS[1::2], strict=True):
        before, _, rest = text.partition(opening)
        objective, closed, after = rest.partition(closing)
        if closed:
            return before + opening, objective, closing + after
    return text, "", ""


def objective_in(text: str) -> str:
    """The objective as it was typed."""
    return split(text)[1].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
