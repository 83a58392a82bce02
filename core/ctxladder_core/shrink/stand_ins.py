"""The texts that stand in for removed content, and the content that their references bring back.

A reference is the start of the SHA-256 of what was removed. A ladder must not read all that it removes, so
it writes a pending reference of the same length and of the greatest weight, and export fills it in.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base.wording import counted
from ctxladder_core.conversation.entry import CALL, IMAGE, NOTE, OWN_MARKER, OWN_TEXT, RESULT, Entry, digest
from ctxladder_core.conversation.weight import weigh

Read = Callable[[Entry], str]

REF_LENGTH: Final = 12
RECALL: Final = "ctxladder recall "
_PENDING: Final = RECALL + "0a" * (REF_LENGTH // 2)


class Wording(Struct, frozen=True):
    """Words our notices. Each says what stood there, how large it was, and how to get it back."""

    recall: bool = True
    """Whether removed content is stored."""

    def notice(self, what: str) -> str:
        return f"{OWN_TEXT} {what}. Full text: {_PENDING}]" if self.recall else f"{OWN_TEXT} {what}; not stored]"

    def placeholder(self, entry: Entry, verb: str, tool: str = "") -> str:
        """The notice for one entry. `tool` is the one that a result came from."""
        original = originals(entry)[0]
        if picture := original.picture:
            if picture.pages:
                return self.notice(f"{verb} a PDF, {counted(picture.pages, 'page')}")
            size = f"{picture.width}x{picture.height}" if picture.width else counted(original.chars, "character")
            return self.notice(f"{verb} an image, {size}")
        noun = f"{tool or 'tool'} output" if original.kind is RESULT else _NOUNS.get(original.kind, original.kind)
        return self.notice(f"{verb} this {noun}, {original.chars:,} characters")

    def shortest_marker(self, what: str) -> str:
        return f"{OWN_MARKER} {what}: {_PENDING}]" if self.recall else f"{OWN_MARKER} {what}]"

    def marker(self, what: str, chars: int) -> str:
        text = f"{OWN_MARKER} {what} here ({chars:,} characters) to fit the context window."
        if not self.recall:
            return f"{text} They were not stored.]"
        return f"{text} Read them with: {_PENDING} (add --grep PATTERN or --lines FROM:TO for a part)]"


_NOUNS = {CALL: "tool input", NOTE: "client note"}


def originals(entry: Entry) -> tuple[Entry, ...]:
    return entry.stands_for or (entry,)


def all_originals(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    found: list[Entry] = []
    for entry in entries:
        if entry.stands_for:
            found += entry.stands_for
        else:
            found.append(entry)
    return tuple(found)


def stand_in(entry: Entry, text: str) -> Entry:
    """`entry` with `text` as its body. Its role, its call id and its error flag stay."""
    return replace(
        entry, kind=NOTE if entry.kind is IMAGE else entry.kind, text=text, chars=len(text), weight=weigh(text),
        digest=digest(text), freeform=entry.kind is CALL, sealed=False, picture=None, stands_for=originals(entry),
    )  # fmt: skip


def quotable(entry: Entry, read: Read) -> str:
    """The text that an excerpt may draw on. What was removed from an entry before, as by a plan, stays removed."""
    if entry.picture or entry.sealed:
        return ""
    # The first line of a stand-in is its notice.
    return read(entry).partition("\n")[2] if entry.stands_for else read(entry)


def removed_text(entries: Sequence[Entry], read: Read) -> Iterator[str]:
    """What a reference brings back, in pieces: one entry's exact body, or a transcript of several."""
    if len(entries) == 1:
        yield read(entries[0])
        return
    for entry in entries:
        remark = f" {entry.tool}" if entry.tool else " (failed)" if entry.failed else ""
        yield "".join(("===== ", entry.kind, remark, " =====\n", read(entry), "\n"))


def reference_to(entries: Sequence[Entry], read: Read) -> str:
    digest = hashlib.sha256()
    for piece in removed_text(entries, read):
        digest.update(piece.encode())
    return digest.hexdigest()[:REF_LENGTH]


def with_reference(text: str, reference: str) -> str:
    """Fill in a stand-in's pending reference. Our notice comes first, so no quoted text is touched."""
    return text.replace(_PENDING, RECALL + reference[:REF_LENGTH], 1)
