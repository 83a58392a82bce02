"""Turns an authorized plan into a rung and pins. It changes the new session only, and only mechanically."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ctxladder_core.conversation.activity import exchanges, with_attachments
from ctxladder_core.conversation.entry import CALL, RESULT, Entry
from ctxladder_core.conversation.weight import UNIT, inventory_weight
from ctxladder_core.protocols.inventory import Unit
from ctxladder_core.protocols.plan import Action, Proposal
from ctxladder_core.protocols.units import unit_number
from ctxladder_core.shrink.context import Choices
from ctxladder_core.shrink.ladder import Draft, Fate, Rung
from ctxladder_core.shrink.stand_ins import GAP, REF_LENGTH, cut_to, originals, quotable, stand_in, with_reference
from ctxladder_core.tokens.meter import Meter

APPLY = "apply-plan"
_EVICTED = "[evicted]"


def choices_of(proposals: Sequence[Proposal], source_meter: Meter, counterparts: Mapping[int, int]) -> Choices:
    """`source_meter` is that of the model whose tokens the plan's targets are in."""
    numbers = ((unit_number(proposal.unit.id), proposal) for proposal in proposals if proposal.explicit)
    explicit = {counterparts.get(number, number): proposal for number, proposal in numbers}
    pins = {number: proposal.unit.id for number, proposal in explicit.items() if proposal.action is Action.KEEP}
    return Choices(Rung(APPLY, "Apply the authorized plan.", partial(_apply, explicit, source_meter)), pins)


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
    return replace(entry, subject="")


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
