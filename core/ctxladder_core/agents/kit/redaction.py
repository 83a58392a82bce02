"""Copies a session with the same records, links and sizes, its damage included, and none of its content.

An agent gives a tree of the fields that may survive, each with a rule that also checks the value. Any
other field loses its name and its value, so a field from a newer client cannot leak.

Of a text there remain only the client's own fixed phrases, with a lookalike in place of all else.

Of each line there remain how many characters of each class it had, and how many numbers began after a space or ended
before a letter. That is all that a token estimate uses.
"""

import base64
import hashlib
import io
import json
import re
import secrets
import string
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from random import Random
from typing import Any

from msgspec import Struct

from ctxladder_core.agents.kit.errors import READ_CHARS, fixed_words, reset_phrase, reset_time
from ctxladder_core.agents.kit.reader import data_url, inspect_image
from ctxladder_core.agents.kit.tools import Tools, parse_arguments
from ctxladder_core.base import limits
from ctxladder_core.base.files import new_file, zstd
from ctxladder_core.base.instants import from_epoch
from ctxladder_core.conversation.entry import (
    CLIENT,
    LEDGER_TOOL,
    OWN_HAND_OVER,
    OWN_MARKER,
    OWN_OPENING,
    OWN_RULES,
    OWN_TEXT,
    SENDER_KINDS,
    parts_of,
    statement,
    without_statement,
)
from ctxladder_core.conversation.model import Findings
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.conversation.weight import CLASSES
from ctxladder_core.records.decoding import UUID, whole_objects
from ctxladder_core.records.files import lines_of, open_session_file
from ctxladder_core.records.json_lines import Ancestor

Rule = Callable[["Redactor", Any], Any]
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


class AllowList(Struct, frozen=True):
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


class Redactor:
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
        sender, body = without_statement(text)
        if not sender:
            return self._masked(text, [])
        kind = parts_of(sender)[0]
        return statement(kind if kind in SENDER_KINDS else CLIENT) + self._masked(body, [])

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
    return lambda redactor, value: value if passes(value) else redactor.apply({}, value)


def for_text(change: Callable[[Redactor, str], str], otherwise: Fields | None = None) -> Rule:
    return lambda redactor, value: (
        change(redactor, value) if isinstance(value, str) else redactor.apply(otherwise or {}, value)
    )


def one_of(*words: str) -> Rule:
    return only(lambda value: isinstance(value, str) and value in words)


def each(rule: Rule) -> Rule:
    return lambda redactor, value: (
        [rule(redactor, item) for item in value] if isinstance(value, list) else rule(redactor, value)
    )


def _arguments(redactor: Redactor, text: str) -> str:
    decoded = parse_arguments(text)
    if decoded is None:
        return redactor.text(text)
    return json.dumps(redactor.apply(INPUT, decoded), ensure_ascii=False, separators=(",", ":")).ljust(len(text))


def _blank_image(redactor: Redactor, data: str) -> str:
    """Base64 of a blank image with the same dimensions and size; or of none, if that is what it was."""
    from PIL import Image

    picture = inspect_image(data_url("", data))
    if not picture.media_type:
        return "!" * len(data)
    Image.new("1", (picture.width, picture.height)).save(blank := io.BytesIO(), "PNG")
    return base64.b64encode(blank.getvalue().ljust(len(data) // 4 * 3, b"\0")).decode()


def _image_url(redactor: Redactor, url: str) -> str:
    if not url.startswith("data:"):
        return redactor.text(url)
    return data_url("image/png", _blank_image(redactor, url.partition(",")[2]))


TEXT: Fields = {}
"""The field keeps its name, and its value is masked."""
ID = for_text(Redactor.name)
FOLDER = for_text(lambda redactor, path: f"/{redactor.text(path[1:])}" if path.startswith("/") else redactor.text(path))
"""It stays absolute."""
ERROR = for_text(Redactor.error)
"""What `read_error` is given."""
NUMBER = only(lambda value: isinstance(value, int | float))
"""A number or a flag."""
TIME = only(lambda value: isinstance(value, str) and _TIME.fullmatch(value))
MODEL = only(lambda value: isinstance(value, str) and _MODEL.fullmatch(value))
VERSION = only(lambda value: isinstance(value, str) and re.fullmatch(r"\d{1,3}(?:\.\d{1,3}){2}", value))
TOOL = for_text(lambda redactor, name: name if name in redactor.tools else redactor.name(name))
_ROLES = ("user", "human", "assistant", "ai", "model", "system", "developer", "tool", "function")
ROLE = only(lambda value: isinstance(value, str) and value.strip().lower() in _ROLES)
INPUT: Fields = dict.fromkeys((*Tools.subject_keys, "input", "workdir"), TEXT)
ARGUMENTS = for_text(_arguments, INPUT)
IMAGE_DATA = for_text(_blank_image)
IMAGE_URL = for_text(_image_url, {"url": for_text(_image_url)})
PERMISSIONS = one_of(*Permissions)
LINEAGE: Fields = {
    **dict.fromkeys(("version", "epoch", "rate", "spoken", "shrunk"), NUMBER),
    **dict.fromkeys(("sourceProvider", "title"), TEXT),
    **dict.fromkeys(("sourceId", "sessionId", "threadId"), ID),
    **dict.fromkeys(("sourceAskedAt", "sourceAnsweredAt"), TIME),
    "model": MODEL,
    "granted": PERMISSIONS,
    "earlier": {"agent": TEXT, "model": MODEL, "permissions": PERMISSIONS},
}


_CHUNK = 1 << 16
_ASCII = {
    string.ascii_lowercase: "x", string.ascii_uppercase: "X", string.digits: "0", "+/=": "=", "\n": "\n", '"\\': '"',
}  # fmt: skip
_WITHOUT_PAIRED = str.maketrans("", "", "x0 ")
_SCRIPTS = "éαяשก→あ字한🙂"


class _StandIns(dict[int, str]):
    """A translation table from each character to the stand-in of its class, of the same weight and size."""

    def __missing__(self, code: int) -> str:
        self[code] = _stand_in(chr(code))
        return self[code]


def _stand_in(character: str) -> str:
    if known := next((sign for members, sign in _ASCII.items() if character in members), None):
        return known
    if character.isspace():
        return " "
    if character.isascii():
        return "\x01" if character < " " else "."
    if "\ud800" <= character <= "\udfff":
        return "\ud83d"
    members = next(members for members, _ in CLASSES.values() if character.encode()[0] in members)
    return next((sign for sign in _SCRIPTS if sign.encode()[0] in members), "→")


_STAND_INS = _StandIns()


def lookalike(text: str, salt: bytes) -> str:
    """Each byte of `salt` changes one letter, so that different texts get different lookalikes."""
    chunks = []
    for start in range(0, len(text), _CHUNK):
        chunk = "\n".join(map(_shuffled, text[start : start + _CHUNK].translate(_STAND_INS).split("\n")))
        letters = min(len(salt), chunk.count("x"))
        for byte in salt[:letters]:
            chunk = chunk.replace("x", "bcdfghjklmnpqrst"[byte % 16], 1)
        chunks.append(chunk)
        salt = salt[letters:]
    return "".join(chunks)


def _shuffled(line: str) -> str:
    """Sort a line, so that not even the lengths of its words remain. Its ends may border on a kept phrase."""
    if len(line) <= 3:
        return line
    end = -3 if line.endswith(" 0") else -1
    inner = line[1:end]
    spaced, indented, lettered = inner.count(" 0"), inner.count("  0"), inner.count("0x")
    numbers = [
        " " * ((place < spaced) + (place < indented)) + ("0x" if place < lettered else "0")
        for place in range(max(spaced, lettered))
    ]
    rest = inner.replace(" ", "", spaced + indented).replace("0", "", len(numbers)).replace("x", "", lettered)
    # In this order, hardly any new pair forms.
    letters, digits, spaces = (sign * rest.count(sign) for sign in "x0 ")
    others = sorted(rest.translate(_WITHOUT_PAIRED))
    return "".join([line[0], letters, digits, *numbers, spaces, *others, line[end:]])


def redact_files(
    path: Path, ancestors: Sequence[Ancestor], out: Path, redactor: Redactor, is_document: bool
) -> list[Path]:
    """Write the copy of `path` to `out`, and those of its ancestors beside it."""
    written = [out]
    for ancestor in ancestors:
        name = UUID.sub(lambda match: redactor.name(match[0]), ancestor.path.name).removesuffix(".zst")
        written.append(out.with_name(name))
        with open_session_file(ancestor.path, Findings()) as file:
            _write(written[-1], (raw for raw, _ in ancestor.beginning(lines_of(file))), redactor)
    with open_session_file(path, Findings()) as file:
        lines: Iterator[bytes] = (raw for raw, _ in lines_of(file))
        _write(out, [b"".join(lines)] if is_document else lines, redactor)
    return written


def _write(path: Path, lines: Iterable[bytes], redactor: Redactor) -> None:
    with (
        new_file(path) as file,
        zstd.open(file, "wb") if path.suffix == ".zst" else nullcontext(file) as target,
    ):
        for line in lines:
            for part in _masked(line, redactor):
                target.write(part)


def _masked(raw: bytes, redactor: Redactor) -> Iterator[bytes]:
    """A line's copy, in parts. A line may have many megabytes, so no form of it is kept longer than needed."""
    length = len(raw.rstrip(b"\r\n"))
    zeros = raw.count(0)
    yield b"\0" * zeros
    body, length = raw.replace(b"\0", b""), length - zeros
    if not body or body.isspace():
        yield body
        return
    try:
        yield from _record(body, length, redactor)
    except RecursionError:
        depth = max(length // 2, limits.NESTING + 1)
        yield b'{"":' + b"[" * depth + b"]" * depth + b"}"
    except ValueError:
        done = 0
        for start, end, _ in whole_objects(body):
            yield b"x" * (start - done)
            yield from _masked(body[start:end], redactor)
            done = end
        yield b"x" * (length - done)
    yield body[length:]


def _record(body: bytes, length: int, redactor: Redactor) -> tuple[bytes, bytes]:
    """The masked record, and the padding that gives it its old length."""
    record = redactor.record(json.loads(body.decode("utf-8-sig", "surrogateescape"), strict=False))
    record = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    # Half a character has no UTF-8 form, and its Python escape is also its JSON one.
    record = record.encode(errors="backslashreplace")
    return record, b" " * (length - len(record))
