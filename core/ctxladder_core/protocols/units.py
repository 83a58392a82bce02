"""Derives a session's inventory, and applies an authorized plan to it as a rung and pins.

The inventory depends on no flag, and a unit keeps its id as the session grows. A saved plan is bound to the units'
costs, so for an unchanged session they are the same in every release. They keep the weights and the calibration of
inventory format 1, while the pressure and the budget follow better estimates.

Applying a plan changes the new session only, and only mechanically.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec import structs
from msgspec.structs import replace

from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.activity import exchanges, open_errors, with_attachments
from ctxladder_core.conversation.entry import CALL, OPAQUE, PROMPT, REASONING, RESULT, Act, Entry, Kind
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.weight import UNIT, inventory_weight
from ctxladder_core.protocols import unit_id, unit_number, unit_prefix
from ctxladder_core.protocols.inventory import (
    PREVIEW_CHARS,
    Authority,
    Inventory,
    Link,
    Protection,
    Recoverability,
    Relation,
    Snapshot,
    Unit,
    UnitKind,
    digest_of,
    snapshot_of,
    take_snapshot,
)
from ctxladder_core.protocols.plan import Action, Proposal
from ctxladder_core.shrink.context import Choices, unit_entries
from ctxladder_core.shrink.ladder import APPLY, Draft, Fate, Rung
from ctxladder_core.shrink.stand_ins import GAP, REF_LENGTH, cut_to, originals, quotable, stand_in, with_reference
from ctxladder_core.tokens.meter import Meter, calibrate, calibrated_from

Seen = dict[int, tuple[str, str, int]]
"""The content digest, the preview and the weight of each body read so far, so that none is read twice."""

_BY_KIND = {
    Kind.PROMPT: (UnitKind.USER_CONTEXT, Authority.USER),
    Kind.REPLY: (UnitKind.REASONING, Authority.DERIVED),
    Kind.CALL: (UnitKind.DECISION, Authority.DERIVED),
    Kind.RESULT: (UnitKind.TOOL_EVIDENCE, Authority.EVIDENCE),
    Kind.IMAGE: (UnitKind.USER_CONTEXT, Authority.USER),
    Kind.NOTE: (UnitKind.STATE_TRANSFER, Authority.DERIVED),
    Kind.SUMMARY: (UnitKind.STATE_TRANSFER, Authority.DERIVED),
    Kind.MARKER: (UnitKind.MEMORY_REFERENCE, Authority.DERIVED),
}
_RUNS_TESTS = re.compile(
    r"\b(?:pytest|unittest|jest|vitest|rspec|ctest|tox|(?:go|cargo|npm|pnpm|yarn|make|mvn) test)\b"
)
"""A unit's kind is part of the fingerprint that saved plans are bound to, so this knows no more than it ever has."""


def snapshot_for(
    conversation: Conversation,
    table: Meter,
    given: Inventory | Snapshot | None = None,
    progress: Progress = no_progress,
    seen: Seen | None = None,
) -> Snapshot:
    """That of the inventory which is `given`, or else the session's own. `table` has the rates of the session's model.

    Each body that is not in `seen` is read once.
    """
    if given:
        return take_snapshot(given)
    prefix, meter = unit_prefix(conversation), inventory_meter(conversation, table)
    return snapshot_of(prefix, _units(conversation, prefix, meter, progress, seen))


def _units(
    conversation: Conversation, prefix: str, meter: Meter, progress: Progress, seen: Seen | None
) -> Iterator[Unit]:
    history = unit_entries(conversation)
    pairs = exchanges(history)
    calls = {history[index].call_id: history[index] for index in pairs}
    prompts = [index for index, entry in enumerate(history) if entry.kind is PROMPT]
    protected = {result: Protection.UNRESOLVED_ERROR for _, result in open_errors(history, pairs)}
    protected |= dict.fromkeys(prompts[-1:], Protection.LATEST_USER_TURN)
    sources: dict[tuple[Kind, str], dict[str, str]] = {}  # A hundred thousand units share a few.
    for index, entry in enumerate(reporting(history, progress, 32)):
        if entry.number < 0:
            continue
        digest, preview, weight = measured = (seen and seen.get(entry.digest)) or _measured(entry, conversation)
        if seen is not None:
            seen[entry.digest] = measured
        call = None if entry.kind is CALL else calls.get(entry.call_id)
        kind, authority = _classify(entry, call, is_first_prompt=[index] == prompts[:1])
        tool = (call or entry).tool
        yield Unit(
            id=unit_id(prefix, entry.number),
            kind=kind,
            tokens=meter.cost(reweighed(entry, weight)),
            authority=authority,
            source=sources.setdefault((entry.kind, tool), _source(entry.kind, tool)),
            # Ciphertext can be stored, but nobody could read it back.
            recoverability=Recoverability.NONE if entry.sealed else Recoverability.ARTIFACT,
            recovery_ref=None if entry.sealed else {"artifactId": digest.removeprefix("sha256:")[:REF_LENGTH]},
            protected_reasons=(protected[index],) if index in protected else (),
            dependencies=(Link(unit_id(prefix, call.number), Relation.DEPENDS_ON),) if call and call.number > 0 else (),
            content_digest=digest,
            label=(call or entry).label if tool else clip(preview, 160) or entry.kind.value,
            preview=preview,
        )


def _measured(entry: Entry, conversation: Conversation) -> tuple[str, str, int]:
    body = conversation.read(entry)
    return digest_of(body), "" if entry.picture or entry.sealed else body[:PREVIEW_CHARS], inventory_weight(body)


def _source(kind: Kind, tool: str) -> dict[str, str]:
    return {"type": kind.value, "tool": tool} if tool else {"type": kind.value}


def _classify(entry: Entry, call: Entry | None, is_first_prompt: bool) -> tuple[UnitKind, Authority]:
    if is_first_prompt or entry.act is Act.RULES:
        return UnitKind.USER_REQUIREMENT, Authority.USER
    if entry.act in (Act.PLAN, Act.TASK):
        return UnitKind.PLAN, Authority.DERIVED
    if call is None:
        return _BY_KIND[entry.kind]
    if entry.kind is RESULT and entry.failed:
        return UnitKind.ERROR, Authority.EVIDENCE
    if call.act is Act.READ:
        return UnitKind.FILE_SNAPSHOT, Authority.EVIDENCE
    is_test = call.act is Act.RUN and _RUNS_TESTS.search(call.subject)
    return UnitKind.TEST_RESULT if is_test else UnitKind.TOOL_EVIDENCE, Authority.EVIDENCE


_RESULT_BYTES = 48_000
"""Where an agent cuts results at all, format 1 takes it to cut them here."""


def inventory_meter(conversation: Conversation, table: Meter) -> Meter:
    """The rates that units are counted at. `table` has those of the session's model."""
    table = replace(table, result_bytes=_RESULT_BYTES if table.result_bytes else None)
    start = calibrated_from(conversation, table)
    recent = (reweighed(entry, inventory_weight(conversation.read(entry))) for entry in conversation.entries[start:])
    return calibrate(replace(conversation, entries=(*conversation.entries[:start], *recent)), table).meter


def reweighed(entry: Entry, weight: int) -> Entry:
    """`entry` with the inventory's weight of its text, if its text is what it is weighed by."""
    is_text = not (entry.picture or entry.sealed or entry.kind in (REASONING, OPAQUE))
    return structs.replace(entry, weight=weight) if is_text else entry


_EVICTED = "[evicted]"


def choices_of(proposals: Sequence[Proposal], source_meter: Meter, counterparts: Mapping[int, int]) -> Choices:
    """`source_meter` is that of the model whose tokens the plan's targets are in."""
    numbers = {unit_number(proposal.unit.id): proposal for proposal in proposals if proposal.explicit}
    explicit = {counterparts.get(number, number): proposal for number, proposal in numbers.items()}
    pins = {number: proposal.unit.id for number, proposal in explicit.items() if proposal.action is Action.KEEP}
    rung = Rung(APPLY, "Apply the authorized plan.", partial(_apply, explicit, source_meter))
    return Choices(rung, pins, frozenset(numbers))


def _apply(proposals: Mapping[int, Proposal], source_meter: Meter, draft: Draft) -> None:
    source = draft.source
    actions = {index: proposals[entry.number] for index, entry in enumerate(source) if entry.number in proposals}
    evicted = {index for index, proposal in actions.items() if proposal.action is Action.EVICT}
    pairs = exchanges(source).items() if evicted else ()
    for call, result in (pair for pair in pairs if not evicted.isdisjoint(pair)):
        exchange = [call, *with_attachments(source, result)]
        if all(index in evicted or source[index].number < 0 for index in exchange):
            draft.replace(exchange, None, Fate.EVICTED, "EVICT: the call and its result")
    draft.report_progress()
    tools = {entry.call_id: entry.tool for entry in source if entry.kind is CALL}
    for index, proposal in actions.items():
        entry, why = source[index], f"{proposal.action}: {proposal.reason}"
        notice = partial(draft.wording.placeholder, entry, tool=tools.get(entry.call_id, ""))
        if draft.entries[index] is None:
            continue
        if proposal.action is Action.EVICT and entry.kind not in (CALL, RESULT):
            draft.replace((index,), None, Fate.EVICTED, why)
        elif proposal.action is Action.EVICT:
            draft.replace((index,), _nameless(stand_in(entry, _EVICTED)), Fate.EVICTED, why)
        elif proposal.action is Action.EXTERNALIZE:
            # Even if the placeholder is the longer: a unit may be moved out for what it says.
            draft.replace((index,), _nameless(stand_in(entry, notice("moved out"))), Fate.MOVED, why)
        elif proposal.action is Action.COMPRESS and proposal.target_tokens:
            excerpt = _compressed(entry, notice("cut"), proposal.unit, proposal.target_tokens, source_meter, draft)
            draft.shorten(index, _nameless(excerpt), Fate.CUT, why)


def _nameless(entry: Entry) -> Entry:
    """Without its subject, which a ledger or a marker would quote."""
    return structs.replace(entry, subject="")


def _compressed(entry: Entry, notice: str, unit: Unit, tokens: int, source_meter: Meter, draft: Draft) -> Entry:
    """An excerpt that is within its target both in the inventory's tokens and in the target model's."""
    framing, original = source_meter.framing((entry,)), originals(entry)[0]
    rate = (unit.tokens - framing + 1) / max(1, inventory_weight(draft.read(original)))
    rate = max(rate, source_meter.rate / UNIT)  # The new session's inventory counts at this one.

    def cost(excerpt: Entry) -> int:
        # No reference weighs more in the inventory than one of digits alone.
        weight = inventory_weight(with_reference(draft.read(excerpt), "0" * REF_LENGTH))
        return max(draft.meter.cost(excerpt), framing + int(weight * rate))

    aim = tokens
    while (over := cost(excerpt := cut_to(entry, notice, aim, draft.meter, draft.read)) - tokens) > 0 and aim > 0:
        aim -= max(1, over * aim // (tokens + over))
    if over <= 0:
        return excerpt
    # The target has no room for the notice. The unit's own `recoveryRef` still recalls it.
    head = quotable(entry, draft.read)[: tokens * 4]
    while head and cost(stand_in(entry, head + GAP)) > tokens:
        head = head[: len(head) * 3 // 4]
    return stand_in(entry, head + GAP)
