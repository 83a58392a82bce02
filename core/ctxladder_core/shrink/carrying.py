"""What a target can be given at all, whatever the budget. All that it cannot is counted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    IMAGE,
    LEFT_BEHIND,
    OPAQUE,
    REASONING,
    RESULT,
    Entry,
)
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.conversation.mending import mend
from ctxladder_core.models.images import ImageLimits
from ctxladder_core.shrink.excerpt import GAP, last_error_lines
from ctxladder_core.shrink.stand_ins import Read, Wording, stand_in
from ctxladder_core.shrink.target import Target


@dataclass(frozen=True, slots=True)
class Loss:
    """Something that the new session does not get as it was, even unshrunk."""

    what: str
    count: int
    why: str


_NOTICE_BYTES = 200
_LEFT_BEHIND = {
    REASONING: ("reasoning", "bound to its model, its account and the history before it"),
    BOILERPLATE: ("client boilerplate", "the client adds its own afresh"),
    OPAQUE: ("opaque records", "error notices, and blocks that only their own server can replay"),
}


@dataclass(frozen=True, slots=True)
class Carried:
    history: list[Entry]
    """Mended, and acceptable to the target."""
    left_behind: list[Entry]
    losses: tuple[Loss, ...]


def carry(
    history: Sequence[Entry], target: Target, at_home: bool, read: Read, wording: Wording, findings: Findings
) -> Carried:
    left_behind = [entry for entry in history if entry.kind in LEFT_BEHIND]
    entries = mend([entry for entry in history if entry.kind not in LEFT_BEHIND], findings)
    kinds = Counter([entry.kind for entry in left_behind])
    losses = [Loss(what, kinds[kind], why) for kind, (what, why) in _LEFT_BEHIND.items()]
    losses.append(
        Loss(
            "images",
            _replace_bad_images(entries, target.images, wording, findings),
            "an API would refuse them",
        )
    )
    cut = _cut_long_results(entries, target, read, wording, findings)
    losses.append(Loss("middles of long results", cut, "the client would cut them without a way back"))
    if not target.has_error_flags and not at_home:
        flags = sum([entry.failed for entry in entries])
        losses.append(Loss("error flags", flags, "the target has none; the text of each error stays"))
    return Carried(entries, left_behind, tuple(loss for loss in losses if loss.count))


def _replace_bad_images(entries: list[Entry], limits: ImageLimits, wording: Wording, findings: Findings) -> int:
    places = [index for index, entry in enumerate(entries) if entry.kind is IMAGE]
    edge = limits.crowded_edge if len(places) > limits.crowd else limits.edge
    kept, room = 0, limits.total_chars
    for index in reversed(places):
        entry = entries[index]
        if not (entry.picture and entry.picture.media_type):
            code, fault = "BAD_IMAGE", "cannot be decoded"
        elif entry.chars > limits.chars or max(entry.picture.width, entry.picture.height) > edge:
            code, fault = "OVERSIZED_IMAGE", "is larger than the target accepts"
        elif kept == limits.count or entry.chars > room:
            code, fault = "OVERSIZED_IMAGE", "is one more than a request can hold"
        else:
            kept, room = kept + 1, room - entry.chars
            continue
        findings.add(code, entry.span.line, f"An image {fault}; replaced by a placeholder.")
        entries[index] = stand_in(entry, wording.placeholder(entry, "left out"))
    return len(places) - kept


def _cut_long_results(entries: list[Entry], target: Target, read: Read, wording: Wording, findings: Findings) -> int:
    limit = target.meter.result_bytes
    if limit is None:
        return 0
    count = 0
    for index, entry in enumerate(entries):
        if entry.chars + entry.extra_bytes > limit and entry.kind is RESULT:
            text = read(entry)
            errors = "".join(f"{line}\n{GAP}\n" for line in last_error_lines(text[limit // 2 : -limit // 2]))
            half = (limit - len(errors.encode())) // 2 - _NOTICE_BYTES
            ends = text[:half].encode()[:half], text[-half:].encode()[-half:]
            head, tail = (end.decode(errors="ignore") for end in ends)
            entries[index] = stand_in(entry, f"{wording.placeholder(entry, 'cut')}\n{head}\n{GAP}\n{errors}{tail}")
            message = f"A result is over the {limit:,} bytes that the target sends; cut to its ends and errors."
            findings.add("LONG_RESULT", entry.span.line, message)
            count += 1
    return count
