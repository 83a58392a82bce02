"""Why a session's requests are refused or fail, and whether an export cures it.

The request before the refused one was accepted, so the cause is looked for among the newest entries first. A record
is named only on evidence: the server quoted its id or its length, or it is the only one of the kind objected to.
"""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from enum import StrEnum
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from ctxladder_core.base.documents import Document
from ctxladder_core.base.text import clip, counted
from ctxladder_core.conversation.activity import unanswered
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    LEFT_BEHIND,
    OPAQUE,
    REASONING,
    RECORDING,
    REPLY,
    RESULT,
    Entry,
)
from ctxladder_core.conversation.model import Conversation, FailedRequests, Finding, Objection, RefusedRequest
from ctxladder_core.protocols.capsule_secrets import mask_secrets

_MOST_MESSAGE_CHARS = 400
_BY_MODEL = (REPLY, CALL, REASONING)
_MOST_READ = 200
"""How many of the newest entries are read in search of a string that the server measured."""
_LONGEST_INPUT = 1 << 20
_MANY_FAILURES, _LONG_OUTAGE = 3, timedelta(minutes=5)
"""It takes both before an error no longer counts as passing: a client's own retries come within seconds."""


class Cure(StrEnum):
    """Whether an export cures it."""

    YES = "yes"
    PERHAPS = "perhaps"
    NO = "no"


class Cause(Document):
    """A record that the server objects to."""

    line: int
    what: str


class Diagnosis(Document, kw_only=True):
    objection: Objection
    line: int | None
    """Of the refusal."""
    headline: str
    """One sentence: that the last request was refused, and for what."""
    server_message: str
    cause: Cause | None = None
    cure: Cure
    remedy: str
    """One sentence: what an export does about it."""
    raw_history: bool = False
    """The cure needs the history from before a compaction in ciphertext."""
    window: int | None = None
    """The cure needs this window, which the server named."""
    beyond_plan: bool = False
    """That window is the plan's, so the cure needs a model's name that asks for no more."""
    withheld: tuple[int, ...] = ()
    """The cure needs placeholders for these entries, by their numbers."""

    def given(self, is_shrunk: bool, has_other_model: bool = False) -> "Diagnosis":
        """The diagnosis, once it is known how the export differs from its source."""
        if self.objection is Objection.MODEL and has_other_model:
            return replace(self, cure=Cure.PERHAPS, remedy=f"{_OPENINGS[Cure.PERHAPS]}: it resumes with another model.")
        if self.objection is not Objection.TOO_LONG or is_shrunk or self.beyond_plan:
            return self
        remedy = f"{_OPENINGS[Cure.PERHAPS]}: this budget shrinks nothing, so choose a lower one."
        return replace(self, cure=Cure.PERHAPS, remedy=remedy)

    @property
    def instead(self) -> str:
        """What to do where an export is no cure, as a sentence."""
        return self.remedy.partition(": ")[2].capitalize()

    def finding(self) -> Finding:
        cause = f" The cause is {self.cause.what} on line {self.cause.line:,}." if self.cause else ""
        return Finding("REQUEST_REFUSED", self.line, f"{self.headline}{cause} {self.remedy}")


_VERDICTS = {
    Objection.TOO_LONG: ("as too long", Cure.YES, "it shrinks the history to fit"),
    Objection.COMPACTION_LOOP: ("", Cure.PERHAPS, "it cuts large results, but the model has to read less at once"),
    Objection.MISSING_ITEM: ("for an item that it no longer has", Cure.YES, "it refers to no item by its id"),
    Objection.CIPHERTEXT: ("for ciphertext that it cannot verify", Cure.YES, "it carries no such ciphertext"),
    Objection.REASONING: ("for the model's earlier reasoning", Cure.YES, "it carries no reasoning"),
    Objection.OVERSIZED_INPUT: ("for a call's input that is too long", Cure.YES, "it cuts that input"),
    Objection.IMAGE: ("for an image", Cure.YES, "it puts a placeholder there"),
    Objection.DOCUMENT: ("for a PDF", Cure.YES, "it puts a placeholder there"),
    Objection.RECORDING: ("for a recording", Cure.YES, "it puts a placeholder there"),
    Objection.UNPAIRED_CALL: ("for a call and a result that do not pair", Cure.YES, "it pairs every call"),
    Objection.EMPTY_TEXT: ("for an empty text", Cure.YES, "it leaves empty texts out"),
    Objection.BAD_CHARACTER: ("for a damaged character", Cure.YES, "it replaces that character"),
    Objection.BAD_NAME: ("for an id or a name that is not valid", Cure.PERHAPS, "it respells those of calls"),
    Objection.LOGIN: ("for its login", Cure.NO, "log in again, or move to another agent"),
    Objection.POLICY: ("under its usage policy", Cure.NO, "take the last turn back, or ask in other words"),
    Objection.MODEL: ("for a model or an address that it does not know", Cure.NO, "choose another model in the agent"),
    Objection.ACCESS: ("for lack of access", Cure.NO, "check your access, or move to another agent"),
    Objection.INVALID: ("as invalid", Cure.PERHAPS, "it writes every record afresh, but the cause cannot be told"),
}
_LOOP = "The agent stopped itself, since its context filled up again right after each compaction."
_VAGUE = (Objection.INVALID, Objection.UNPAIRED_CALL, Objection.EMPTY_TEXT)
"""Servers say these of a call without a name too."""
_OPENINGS = {Cure.YES: "An export cures it", Cure.PERHAPS: "An export may cure it", Cure.NO: "An export is no cure"}


def diagnose(conversation: Conversation) -> Diagnosis | None:
    """None, unless the server refused the last request."""
    refused = _refusal(conversation)
    if refused is None:
        return None
    suspects = _suspects(conversation, refused)
    reason, cure, how = _VERDICTS[refused.objection]
    sealed = any(entry.sealed for entry in suspects)
    withheld = [entry for entry in suspects if entry.kind is IMAGE or _is_document(entry) or entry.holds_ciphertext]
    if refused.is_beyond_plan:
        reason, how = "as too long for this plan", f"it asks for a window of {refused.window:,} tokens, and fits that"
    elif refused.objection is Objection.BAD_NAME and suspects and all(map(_is_nameless, suspects)):
        cure, how = Cure.YES, "it gives every call a name"
    elif sealed and conversation.compactions and not conversation.compactions[-1].index:
        how = "it leaves the encrypted summary out, though the file holds nothing older to put in its place"
    elif sealed:
        how = "it uses the raw history in place of the encrypted summary"
    elif cure is Cure.PERHAPS and len(suspects) == 1 and suspects[0].kind in LEFT_BEHIND:
        cure, how = Cure.YES, "it leaves that record out"
    elif refused.objection is Objection.INVALID and len(suspects) == 1:
        how, withheld = "it puts a placeholder there", suspects
    return Diagnosis(
        objection=refused.objection,
        line=refused.line,
        headline=f"The server refused the last request {reason}." if reason else _LOOP,
        server_message=fit_to_show(refused.message),
        cause=Cause(line=suspects[0].span.line, what=_name(suspects[0])) if len(suspects) == 1 else None,
        cure=cure,
        remedy=f"{_OPENINGS[cure]}: {how}.",
        raw_history=sealed,
        window=refused.window if refused.objection is Objection.TOO_LONG else None,
        beyond_plan=refused.is_beyond_plan,
        withheld=tuple(entry.number for entry in withheld),
    )


def fit_to_show(server_message: str) -> str:
    return clip(mask_secrets(server_message), _MOST_MESSAGE_CHARS) if server_message else ""


def _refusal(conversation: Conversation) -> RefusedRequest | None:
    """An error that comes right after a call without a name is about that, in whatever words."""
    refused, failures = conversation.refused, conversation.failures
    error = refused or (failures if failures and not failures.is_unreached else None)
    if error and (not refused or refused.objection in _VAGUE):
        history = conversation.effective_history()
        by_model = takewhile(lambda entry: entry.kind in _BY_MODEL, dropwhile(_is_not_by_model, reversed(history)))
        if any(map(_is_nameless, by_model)):
            return RefusedRequest(error.line, Objection.BAD_NAME, error.message)
    return refused


def _is_not_by_model(entry: Entry) -> bool:
    return entry.kind not in _BY_MODEL


def _is_nameless(entry: Entry) -> bool:
    return entry.kind is CALL and not entry.tool.strip()


def _is_document(entry: Entry) -> bool:
    return entry.kind is OPAQUE and bool(entry.subject)


def _suspects(conversation: Conversation, refused: RefusedRequest) -> list[Entry]:
    """The entries of which one, at least, is the cause."""
    history = [entry for entry in conversation.effective_history() if entry.span.line != refused.line]

    def among(is_suspect: Callable[[Entry], object]) -> list[Entry]:
        return [entry for entry in history if is_suspect(entry)]

    new_recordings = [entry for entry in _never_accepted(history) if _is_document(entry) and entry.subject == RECORDING]
    match refused.objection:
        case Objection.CIPHERTEXT:
            return among(lambda entry: entry.sealed) or among(
                lambda each: each.kind is REASONING or each.holds_ciphertext
            )
        case Objection.REASONING:
            return among(lambda entry: entry.kind is REASONING)
        case Objection.IMAGE:
            images = among(lambda entry: entry.kind is IMAGE)
            damaged = [image for image in images if not (image.picture and image.picture.media_type)]
            return damaged or [entry for entry in _never_accepted(history) if entry.kind is IMAGE] or images
        case Objection.DOCUMENT:
            return among(_is_document)
        case Objection.RECORDING:
            return new_recordings or among(lambda entry: _is_document(entry) and entry.subject == RECORDING)
        case Objection.OVERSIZED_INPUT:
            calls = among(lambda entry: entry.kind is CALL)
            measured = [call for call in calls if call.chars == refused.length]
            return measured or [call for call in calls if call.chars > _LONGEST_INPUT]
        case Objection.UNPAIRED_CALL:
            return _quoted(history, refused.message) or unanswered(history)
        case Objection.BAD_NAME if nameless := among(_is_nameless):
            return nameless
        case Objection.INVALID | Objection.BAD_NAME:
            named = _quoted(history, refused.message) or _measured(conversation, history, refused.length)
            return named or new_recordings
    return []


def _never_accepted(history: Sequence[Entry]) -> Sequence[Entry]:
    """What came after the model last wrote anything."""
    by_model = (index for index in reversed(range(len(history))) if history[index].kind in _BY_MODEL)
    return history[next(by_model, -1) + 1 :]


def _quoted(history: Sequence[Entry], message: str) -> list[Entry]:
    """The first entry of each call whose id the server quotes."""
    words = set(re.findall(r"[\w-]{6,}", message))
    return list({entry.call_id: entry for entry in reversed(history) if entry.call_id in words}.values())


def _measured(conversation: Conversation, history: Sequence[Entry], length: int | None) -> list[Entry]:
    """The newest entry that is, or that holds, a string of the length that the server states."""
    if not length:
        return []
    long_enough = [entry for entry in history if entry.kind in (CALL, RESULT, OPAQUE) and entry.chars >= length]
    for entry in long_enough[: -_MOST_READ - 1 : -1]:
        if entry.chars == length:
            return [entry]
        if entry.kind is not RESULT and length in map(len, conversation.read(entry).split('"')):
            return [entry]
    return []


def _name(entry: Entry) -> str:
    if entry.sealed:
        return "the encrypted summary"
    if entry.kind is CALL:
        return "a call without a name" if _is_nameless(entry) else f"the call of {clip(entry.tool, 64)}"
    return entry.subject or "the record" if entry.kind is OPAQUE else f"the {entry.kind.value}"


class Failure(Document):
    """The last requests failed, with nothing in the error to say that the next one must."""

    line: int | None
    """Of the latest error."""
    count: int
    persists: bool
    """Trying again has not helped, or will not."""
    headline: str
    server_message: str
    remedy: str

    def finding(self) -> Finding:
        return Finding("REQUEST_FAILED", self.line, f"{self.headline} {self.remedy}")


def failure_of(failures: FailedRequests) -> Failure:
    count, first, last = max(failures.count, 1), failures.first_at, failures.last_at
    lasted = last - first if first and last else timedelta()
    persists = count >= _MANY_FAILURES and lasted >= _LONG_OUTAGE
    what = "compaction" if failures.is_compaction else "request"
    headline = f"The last {what} failed." if count == 1 else f"The last {counted(count, what)} failed."
    if lasted >= _LONG_OUTAGE:
        headline = f"{headline[:-1]}, over {lasted // timedelta(minutes=1):,} minutes."
    remedy = f"{_OPENINGS[Cure.NO]}: such an error mostly passes, so try again in the agent."
    if failures.is_compaction:
        remedy = "An export gets past it: it makes room without any request."
    elif persists:
        remedy = (
            f"Check the network and the provider's status. {_OPENINGS[Cure.PERHAPS]} only if the size is the cause."
        )
    message = fit_to_show(failures.message)
    return Failure(failures.line, count, persists or failures.is_compaction, headline, message, remedy)
