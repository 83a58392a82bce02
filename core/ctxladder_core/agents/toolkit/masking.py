"""Takes the content out of a record, and leaves its shape.

An agent gives a tree of the fields that may survive, each with a rule that also checks the value. Any
other field loses its name and its value, so a field from a newer client cannot leak.

Of a text there remain only the client's own fixed phrases, with a lookalike in place of all else.
"""

import base64
import hashlib
import io
import json
import re
import secrets
import string
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

from ctxladder_core.agents.toolkit.images import data_url, inspect_image
from ctxladder_core.agents.toolkit.lookalikes import lookalike
from ctxladder_core.agents.toolkit.resets import reset_phrase, reset_time
from ctxladder_core.agents.toolkit.server_errors import READ_CHARS, fixed_words
from ctxladder_core.agents.tools import Tools, parse_arguments
from ctxladder_core.base import limits
from ctxladder_core.base.instants import from_epoch
from ctxladder_core.conversation import senders
from ctxladder_core.conversation.entry import LEDGER_TOOL, OWN_HAND_OVER, OWN_MARKER, OWN_OPENING, OWN_RULES, OWN_TEXT
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.storage.decoding import UUID

Rule = Callable[["Masker", Any], Any]
Fields = Mapping[str, "Rule | Fields"]
"""Applies to an object, or to each object of a list."""

_SHARED_PHRASES = (
    OWN_OPENING,
    OWN_RULES,
    OWN_MARKER,
    OWN_HAND_OVER,
    OWN_TEXT,
    "*** Begin Patch",
    "*** Add File: ",
    "*** Update File: ",
)
_MODEL = re.compile(
    r"<synthetic>|(?:claude|gpt|gemini|gemma|o\d)(?:[-.](?:\d\d?|20\d{6}|4o|opus|sonnet|haiku|fable|codex|astra|luna|sol|"
    r"terra|spark|nano|mini|max|pro|flash|lite|preview|customtools))*(?:\[1m\])?"
)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)?")
_SALT_LETTERS = 8


@dataclass(frozen=True)
class AllowList:
    fields: Rule | Fields
    phrases: Iterable[str] = ()
    """The client's own words, by which a reader tells what a text is."""
    patterns: Iterable[str] = ()
    """The same, as regular expressions that can match no free text."""


def _name_alphabet(character: str) -> str:
    """An id that a target would refuse has to stay one."""
    if character.isascii():
        return string.ascii_letters if character.isalnum() or character in "_-" else ".:;~"
    first = 0x430 if character < "\u0800" else 0x4E00
    return "".join(map(chr, range(first, first + 32)))


class Masker:
    def __init__(self, allowed: AllowList, tools: Collection[str]) -> None:
        """`tools` are the names of the tools that survive."""
        self._allowed, self.tools = allowed, {*tools, LEDGER_TOOL}
        phrases = sorted((*_SHARED_PHRASES, *allowed.phrases), key=len, reverse=True)
        self._kept = re.compile("|".join((*allowed.patterns, *map(re.escape, phrases))))
        self._key = secrets.token_bytes(32)  # Never kept, so nobody can test a guess against the copy.
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def record(self, value: Any) -> Any:
        return self.apply(self._allowed.fields, value)

    def apply(self, rule: "Rule | Fields", value: Any, depth: int = 0) -> Any:
        if depth > limits.NESTING + 8:
            return None
        if callable(rule):
            return rule(self, value)
        if isinstance(value, dict):
            return {
                key if key in rule else self.name(key): self.apply(rule.get(key, {}), child, depth + 1)
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self.apply(rule, child, depth + 1) for child in value]
        if isinstance(value, str):
            return self.text(value)
        return value if value is None else type(value)()

    def text(self, text: str) -> str:
        """Equal texts stay equal, and different ones nearly always different."""
        sender, body = senders.without_statement(text)
        if not sender:
            return self._masked(text, [])
        kind = senders.parts_of(sender)[0]
        return senders.statement(kind if kind in senders.KINDS else senders.CLIENT) + self._masked(body, [])

    def error(self, text: str) -> str:
        """The text of an error also keeps the words that say what it means, and its reset time."""
        spans, reset = fixed_words(text), reset_phrase(text[:READ_CHARS])
        return self._masked(text, [*spans, reset.span()] if reset and reset_time(reset[0], from_epoch(1)) else spans)

    def _masked(self, text: str, kept: list[tuple[int, int]]) -> str:
        spans = sorted([*kept, *(match.span() for match in self._kept.finditer(text))])
        pieces, done, salt = [], 0, self._digest(text)[:_SALT_LETTERS]
        for start, end in (*spans, (len(text), len(text))):
            pieces += [lookalike(text[done:start], salt), text[max(start, done) : end]]
            done = max(done, end)
        return "".join(pieces)

    def name(self, name: str) -> str:
        """A stand-in of the same form for an id or a key. No two names get the same one."""
        if name not in self._names:
            random = Random(self._digest(name))
            if UUID.fullmatch(name):
                new = str(uuid.UUID(int=random.getrandbits(128), version=4))
            else:
                new = "".join(random.choice(_name_alphabet(character)) for character in name)
            while new in self._taken:
                new += random.choice(string.ascii_letters)
            self._names[name] = new
            self._taken.add(new)
        return self._names[name]

    def _digest(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), key=self._key).digest()


def only(passes: Callable[[Any], object]) -> Rule:
    """The rule for a value that survives if it passes a check."""
    return lambda masker, value: value if passes(value) else masker.apply({}, value)


def for_text(change: Callable[[Masker, str], str], otherwise: Fields | None = None) -> Rule:
    return lambda masker, value: (
        change(masker, value) if isinstance(value, str) else masker.apply(otherwise or {}, value)
    )


def one_of(*words: str) -> Rule:
    return only(lambda value: isinstance(value, str) and value in words)


def each(rule: Rule) -> Rule:
    return lambda masker, value: (
        [rule(masker, item) for item in value] if isinstance(value, list) else rule(masker, value)
    )


def _arguments(masker: Masker, text: str) -> str:
    decoded = parse_arguments(text)
    if decoded is None:
        return masker.text(text)
    return json.dumps(masker.apply(INPUT, decoded), ensure_ascii=False, separators=(",", ":")).ljust(len(text))


def _blank_image(masker: Masker, data: str) -> str:
    """Base64 of a blank image with the same dimensions and size; or of none, if that is what it was."""
    from PIL import Image

    picture = inspect_image(data_url("", data))
    if not picture.media_type:
        return "!" * len(data)
    Image.new("1", (picture.width, picture.height)).save(blank := io.BytesIO(), "PNG")
    return base64.b64encode(blank.getvalue().ljust(len(data) // 4 * 3, b"\0")).decode()


def _image_url(masker: Masker, url: str) -> str:
    if not url.startswith("data:"):
        return masker.text(url)
    return data_url("image/png", _blank_image(masker, url.partition(",")[2]))


TEXT: Fields = {}
"""The field keeps its name, and its value is masked."""
ID = for_text(Masker.name)
FOLDER = for_text(lambda masker, path: f"/{masker.text(path[1:])}" if path.startswith("/") else masker.text(path))
"""It stays absolute."""
ERROR = for_text(Masker.error)
"""What `read_error` is given."""
NUMBER = only(lambda value: isinstance(value, int | float))
"""A number or a flag."""
TIME = only(lambda value: isinstance(value, str) and _TIME.fullmatch(value))
MODEL = only(lambda value: isinstance(value, str) and _MODEL.fullmatch(value))
VERSION = only(lambda value: isinstance(value, str) and re.fullmatch(r"\d{1,3}(?:\.\d{1,3}){2}", value))
TOOL = for_text(lambda masker, name: name if name in masker.tools else masker.name(name))
ROLE = one_of("user", "assistant", "system", "developer", "tool", "function")
INPUT: Fields = dict.fromkeys((*Tools.subject_keys, "input", "workdir"), TEXT)
ARGUMENTS = for_text(_arguments, INPUT)
IMAGE_DATA = for_text(_blank_image)
IMAGE_URL = for_text(_image_url, {"url": for_text(_image_url)})
PERMISSIONS = one_of(*Permissions)
LINEAGE: Fields = {
    **dict.fromkeys(("version", "epoch", "rate", "spoken", "shrunk"), NUMBER),
    **dict.fromkeys(("sourceProvider", "title"), TEXT),
    **dict.fromkeys(("sourceId", "sessionId"), ID),
    "model": MODEL,
    "granted": PERMISSIONS,
    "earlier": {"agent": TEXT, "model": MODEL, "permissions": PERMISSIONS},
}
