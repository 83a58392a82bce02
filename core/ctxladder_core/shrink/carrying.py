"""What a target can be given at all, whatever the budget, and as which of its tools. All that it cannot is counted.

Only a call that stays is translated, so no other is read. It keeps its number, its id and its result.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import FindingCode
from ctxladder_core.conversation.calls import Call, Operation, Shell
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    CIPHERTEXT,
    IMAGE,
    LEFT_BEHIND,
    NOTE,
    OPAQUE,
    OWN_TEXT,
    REASONING,
    RESULT,
    Entry,
    Picture,
    digest,
    statement,
)
from ctxladder_core.conversation.mending import as_result, mend
from ctxladder_core.conversation.model import RESTORED, Conversation, Findings
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.shrink.ladder import Draft, Fate, Rung
from ctxladder_core.shrink.stand_ins import GAP, ReadBody, Wording, last_error_lines, stand_in
from ctxladder_core.shrink.target import Target
from ctxladder_core.tokens.meter import PDF, PDF_URL, count_pages


class Loss(Document):
    """Something that the new session does not get as it was, even unshrunk."""

    what: str
    count: int
    why: str


_NOTICE_BYTES = 200
_INPUT_END_CHARS = 2000
_OLD_LEDGER = f"{OWN_TEXT} folded "
_LEFT_BEHIND = {
    REASONING: ("reasoning", "bound to its model, its account and the history before it"),
    BOILERPLATE: ("client boilerplate", "the client adds its own afresh"),
    OPAQUE: ("opaque records", "error notices, and blocks that only their own server can replay"),
}


class Carried(Struct, frozen=True):
    history: list[Entry]
    """Mended, and acceptable to the target."""
    left_behind: list[Entry]
    losses: tuple[Loss, ...]


def carry(
    history: Sequence[Entry],
    target: Target,
    read: ReadBody,
    wording: Wording,
    findings: Findings,
    within: int | None = None,
) -> Carried:
    """With `within`, a PDF is carried only if all of the history then fits in so many tokens."""
    left_behind = [entry for entry in history if entry.kind in LEFT_BEHIND]
    documents = {entry.number for entry in left_behind if entry.kind is OPAQUE and entry.subject}
    pdfs = _pdfs_that_fit(history, documents, target, read, within) if documents else {}
    if documents:
        history = [
            (pdfs.get(entry.number) or _for_document(entry, wording, findings)) if entry.number in documents else entry
            for entry in history
        ]
        left_behind = [entry for entry in left_behind if entry.number not in documents]
    entries = mend([entry for entry in history if entry.kind not in LEFT_BEHIND], findings, target.keeps_long_names)
    entries = _with_ledgers_as_results(entries)
    _count_guards(entries, target)
    kinds = Counter([entry.kind for entry in left_behind])
    losses = [Loss(what, kinds[kind], why) for kind, (what, why) in _LEFT_BEHIND.items()]
    losses.append(Loss("documents", len(documents) - len(pdfs), "the target cannot be given these files"))
    refused = _withhold(entries, target.withheld - documents, wording, findings)
    losses.append(Loss("refused records", refused, "the server refused them"))
    sealed = _replace_ciphertext(entries, target, read, wording)
    losses.append(Loss("encrypted messages to subagents", sealed, "only their own server can read them"))
    losses.append(Loss("images", _replace_bad_images(entries, target, wording, findings), "an API would refuse them"))
    cut = _cut_long_results(entries, target, read, wording, findings)
    losses.append(Loss("middles of long results", cut, "the client would cut them without a way back"))
    cut = _cut_long_inputs(entries, target, read, wording, findings)
    losses.append(Loss("middles of long inputs", cut, "an API would refuse them"))
    if not target.has_error_flags and not target.at_home:
        flags = sum([entry.failed for entry in entries])
        losses.append(Loss("error flags", flags, "the target has none; the text of each error stays"))
    return Carried(entries, left_behind, tuple(loss for loss in losses if loss.count))


def _pdfs_that_fit(
    history: Sequence[Entry], documents: set[int], target: Target, read: ReadBody, within: int | None
) -> dict[int, Entry]:
    """The newest that one request can hold beside the images, by their numbers. The ladder may yet remove them."""
    # No secret in a PDF can be masked, so it goes only to the provider that has seen it.
    if not target.at_home or target.recipient != target.source_recipient:
        return {}
    errors = {entry.call_id for entry in history if entry.failed}
    chars = target.images.total_chars - sum([entry.chars for entry in history if entry.kind is IMAGE])
    pages = min(target.images.pages, (target.window - target.meter.overhead) // target.meter.page)
    if within is not None:
        rest = sum(target.meter.costs(entry for entry in history if entry.kind not in LEFT_BEHIND))
        pages = min(pages, (within - rest) // target.meter.page)
    fitting = {}
    for entry in reversed([entry for entry in history if entry.number in documents]):
        if entry.number in target.withheld or entry.call_id in errors or entry.chars > chars:
            continue
        body = read(entry)
        if body.startswith(PDF_URL) and 0 < (count := count_pages(body)) <= pages:
            fitting[entry.number] = replace(entry, kind=IMAGE, picture=Picture(PDF, pages=count))
            chars, pages = chars - entry.chars, pages - count
    return fitting


def _for_document(entry: Entry, wording: Wording, findings: Findings) -> Entry:
    message = f"The export cannot carry {entry.subject}; a placeholder stands for it."
    findings.add("DOCUMENT_LEFT_OUT", entry.span.line, message)
    return replace(stand_in(entry, wording.notice(f"left out {entry.subject}")), kind=NOTE)


def _count_guards(entries: list[Entry], target: Target) -> None:
    for index in [index for index, entry in enumerate(entries) if entry.kind is NOTE and entry.sender]:
        tokens = max(target.meter.guard, target.meter.tokens_of(weigh(statement(entries[index].sender))))
        entries[index] = replace(entries[index], guard_tokens=tokens)


def _withhold(entries: list[Entry], withheld: frozenset[int], wording: Wording, findings: Findings) -> int:
    places = [index for index, entry in enumerate(entries) if entry.number in withheld] if withheld else []
    for index in places:
        entry = entries[index]
        findings.add("WITHHELD", entry.span.line, f"The server refused this {entry.kind}; replaced by a placeholder.")
        entries[index] = stand_in(entry, wording.placeholder(entry, "left out"))
    return len(places)


def _replace_ciphertext(entries: list[Entry], target: Target, read: ReadBody, wording: Wording) -> int:
    """What a model tells a subagent may be encrypted by its server. The rest of that call stays."""
    if target.recipient == target.source_recipient and target.keeps_sealed:
        return 0
    places = [index for index, entry in enumerate(entries) if entry.holds_ciphertext and not entry.stands_for]
    for index in places:
        notice, rest = wording.notice("left out an encrypted message"), CIPHERTEXT.sub(GAP, read(entries[index]))
        entries[index] = stand_in(entries[index], f"{notice}\n{rest}")
    return len(places)


def _with_ledgers_as_results(entries: list[Entry]) -> list[Entry]:
    """An export of version 0.1 holds its ledgers in the person's role, where quoted output would speak as them."""
    notes = (entry for entry in entries if entry.kind is NOTE and not entry.sender)
    ledgers = {entry.number for entry in notes if entry.subject.startswith(_OLD_LEDGER)}
    if not ledgers:
        return entries
    taken = {entry.call_id for entry in entries}
    return [new for entry in entries for new in (as_result(entry, taken) if entry.number in ledgers else (entry,))]


def _replace_bad_images(entries: list[Entry], target: Target, wording: Wording, findings: Findings) -> int:
    """Keep the newest images that one request can hold."""
    limits = target.images
    places = [index for index, entry in enumerate(entries) if entry.kind is IMAGE and not _is_pdf(entry)]
    errors = {entry.call_id for entry in entries if entry.failed} if places and target.has_error_flags else set()
    kept, widest, room = 0, 0, limits.total_chars
    code: FindingCode
    for index in reversed(places):
        entry = entries[index]
        edge = max(entry.picture.width, entry.picture.height) if entry.picture else 0
        is_crowded = kept >= limits.crowd and max(widest, edge) > limits.crowded_edge
        if not (entry.picture and entry.picture.media_type):
            code, fault = "BAD_IMAGE", "cannot be decoded"
        elif entry.call_id in errors:
            code, fault = "IMAGE_IN_ERROR", "is in a failed result, which may hold only text"
        elif entry.chars > limits.chars or edge > limits.edge:
            code, fault = "OVERSIZED_IMAGE", "is larger than the target accepts"
        elif kept == limits.count or entry.chars > room or is_crowded:
            code, fault = "OVERSIZED_IMAGE", "is one more than a request can hold"
        else:
            kept, widest, room = kept + 1, max(widest, edge), room - entry.chars
            continue
        findings.add(code, entry.span.line, f"An image {fault}; replaced by a placeholder.")
        entries[index] = stand_in(entry, wording.placeholder(entry, "left out"))
    return len(places) - kept


def _is_pdf(entry: Entry) -> bool:
    return bool(entry.picture and entry.picture.pages)


def _cut_long_inputs(entries: list[Entry], target: Target, read: ReadBody, wording: Wording, findings: Findings) -> int:
    limit = target.input_chars
    places = (
        [index for index, entry in enumerate(entries) if entry.chars > limit and entry.kind is CALL] if limit else []
    )
    for index in places:
        entry = entries[index]
        text, half = read(entry), min(_INPUT_END_CHARS, (limit or 0) // 4)
        entries[index] = stand_in(entry, f"{wording.placeholder(entry, 'cut')}\n{text[:half]}\n{GAP}\n{text[-half:]}")
        message = f"A call's input is over the {limit:,} characters that the target accepts; cut to its ends."
        findings.add("LONG_INPUT", entry.span.line, message)
    return len(places)


def _cut_long_results(
    entries: list[Entry], target: Target, read: ReadBody, wording: Wording, findings: Findings
) -> int:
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


class Translator:
    def __init__(self, conversation: Conversation, history: Sequence[Entry], target: Target) -> None:
        self._conversation, self._target = conversation, target
        # No shell command gives a picture, so such a call has no counterpart, whatever its input says.
        self._pictured = {entry.call_id for entry in history if entry.kind is IMAGE}
        self._known: dict[int, Entry] = {}

    def __call__(self, entry: Entry) -> Entry:
        """The entry as the target gets it. At home, only what came back from another agent's export is foreign."""
        if entry.kind is not CALL or entry.stands_for or entry.tool in self._target.tools:
            return entry
        if (self._target.at_home and entry.number < RESTORED) or entry.call_id in self._pictured:
            return entry
        if entry.number not in self._known:
            self._known[entry.number] = self._translated(entry)
        return self._known[entry.number]

    def _translated(self, entry: Entry) -> Entry:
        call, limit = self._conversation.call(entry), self._target.input_chars
        encoded = self._target.encode(Call(tuple(map(self._here, call.actions)), exact=True)) if call.exact else None
        if encoded is None or (limit and len(encoded.input) > limit):
            return entry
        text = encoded.input
        return replace(
            entry, tool=encoded.tool, freeform=encoded.freeform, qualifier="",
            text=text, chars=len(text), weight=weigh(text), digest=digest(text),
        )  # fmt: skip

    def _here(self, action: Operation) -> Operation:
        """A command that ran in the session's own folder need not say so."""
        is_here = isinstance(action, Shell) and action.workdir == self._target.cwd
        return replace(action, workdir="") if isinstance(action, Shell) and is_here else action


def foreign_calls(draft: Draft) -> list[int]:
    """The places of all the calls that translation would change."""
    return [place for place, entry in enumerate(draft.source) if draft.translate(entry) is not entry]


def translation(places: Sequence[int]) -> Rung:
    return Rung("translate-calls", "Write calls as the target's own tools.", partial(_translate, places))


def _translate(places: Sequence[int], draft: Draft) -> None:
    for place in places:
        call = draft.translate(draft.source[place])
        draft.replace((place,), call, Fate.STAYS, f"written as {call.tool}")
