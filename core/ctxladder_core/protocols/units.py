"""Derives a session's inventory. It depends on no flag, and a unit keeps its id as the session grows.

What a session's units cost.

A saved plan is bound to these figures, so for an unchanged session they are the same in every release. They keep
the weights and the calibration of inventory format 1, while the pressure and the budget follow better estimates.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.activity import exchanges, open_errors
from ctxladder_core.conversation.entry import CALL, LEFT_BEHIND, OPAQUE, PROMPT, REASONING, RESULT, Act, Entry, Kind
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.conversation.mending import mend
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.weight import inventory_weight
from ctxladder_core.protocols.inventory import (
    PREVIEW_CHARS,
    Authority,
    Dependency,
    Protection,
    Recoverability,
    Relation,
    Snapshot,
    Unit,
    UnitKind,
    digest_of,
    session_prefix,
    snapshot_of,
    unit_id,
)
from ctxladder_core.shrink.context import usable_history
from ctxladder_core.shrink.stand_ins import REF_LENGTH
from ctxladder_core.shrink.target import Target
from ctxladder_core.tokens.calibration import calibrate, calibrated_from
from ctxladder_core.tokens.meter import Meter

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


def unit_prefix(conversation: Conversation) -> str:
    prefix = session_prefix(conversation.id)
    return prefix if prefix[0].isalnum() else "session"


def unit_number(unit: str) -> int:
    """The number of the entry behind one of a session's units."""
    return int(unit.rpartition("_")[2])


def unit_entries(conversation: Conversation) -> list[Entry]:
    """The mended history that the session's own client can be given."""
    history, _ = usable_history(conversation, reads_sealed=True)
    return mend([entry for entry in history if entry.kind not in LEFT_BEHIND], Findings())


def counterparts(conversation: Conversation, target: Target) -> dict[int, int]:
    """Where ciphertext is stripped, the messages kept beside it return as other entries. Map their numbers."""
    if target.reads_ciphertext_of(conversation.provider) or not conversation.compactions:
        return {}
    own, carried = (usable_history(conversation, reads_sealed)[0] for reads_sealed in (True, False))
    units = {entry.number for entry in own}
    returning: dict[tuple[Kind, int], list[int]] = {}
    for entry in carried:
        if entry.number not in units:
            returning.setdefault((entry.kind, entry.digest), []).append(entry.number)
    replaced = units - {entry.number for entry in carried}
    return {
        entry.number: twins.pop()
        for entry in reversed(own)
        if entry.number in replaced and (twins := returning.get((entry.kind, entry.digest)))
    }


def derive_snapshot(
    conversation: Conversation, table: Meter, progress: Progress = no_progress, seen: Seen | None = None
) -> Snapshot:
    """Read once each body that is not in `seen`, and return the snapshot. `table` has its model's rates."""
    prefix, meter = unit_prefix(conversation), inventory_meter(conversation, table)
    return snapshot_of(prefix, _units(conversation, prefix, meter, progress, {} if seen is None else seen))


def _units(conversation: Conversation, prefix: str, meter: Meter, progress: Progress, seen: Seen) -> Iterator[Unit]:
    history = unit_entries(conversation)
    pairs = exchanges(history)
    calls = {history[index].call_id: history[index] for index in pairs}
    prompts = [index for index, entry in enumerate(history) if entry.kind is PROMPT]
    protected = {result: Protection.UNRESOLVED_ERROR for _, result in open_errors(history, pairs)}
    protected |= dict.fromkeys(prompts[-1:], Protection.LATEST_USER_TURN)
    for index, entry in enumerate(reporting(history, progress, 32)):
        if entry.number < 0:
            continue
        if entry.digest not in seen:
            body = conversation.read(entry)
            seen[entry.digest] = (
                digest_of(body),
                "" if entry.picture or entry.sealed else body[:PREVIEW_CHARS],
                inventory_weight(body),
            )
        digest, preview, weight = seen[entry.digest]
        call = None if entry.kind is CALL else calls.get(entry.call_id)
        kind, authority = _classify(entry, call, is_first_prompt=[index] == prompts[:1])
        tool = (call or entry).tool
        yield Unit(
            id=unit_id(prefix, entry.number),
            kind=kind,
            tokens=meter.cost(reweighed(entry, weight)),
            authority=authority,
            source={"type": entry.kind.value, "tool": tool} if tool else {"type": entry.kind.value},
            # Ciphertext can be stored, but nobody could read it back.
            recoverability=Recoverability.NONE if entry.sealed else Recoverability.ARTIFACT,
            recovery_ref=None if entry.sealed else {"artifactId": digest.removeprefix("sha256:")[:REF_LENGTH]},
            protected_reasons=(protected[index],) if index in protected else (),
            dependencies=(Dependency(unit_id=unit_id(prefix, call.number), relation=Relation.DEPENDS_ON),)
            if call and call.number > 0
            else (),
            content_digest=digest,
            label=(call or entry).label if tool else clip(preview, 160) or entry.kind.value,
            preview=preview,
        )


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
