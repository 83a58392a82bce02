"""Turns an authorized plan into a rung and pins. It changes the new session only, and only mechanically."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ctxladder_core.conversation.activity import exchanges, with_attachments
from ctxladder_core.conversation.entry import CALL, RESULT, Entry
from ctxladder_core.models.meter import Meter
from ctxladder_core.planning.plan import Action, Proposal
from ctxladder_core.planning.units import unit_number
from ctxladder_core.shrink.context import Choices
from ctxladder_core.shrink.excerpt import GAP, cut_to
from ctxladder_core.shrink.ladder import Draft, Fate, Rung
from ctxladder_core.shrink.stand_ins import quotable, stand_in

APPLY = "apply-plan"
_EVICTED = "[evicted]"


def choices_of(proposals: Sequence[Proposal], source_meter: Meter, counterparts: Mapping[int, int]) -> Choices:
    """`source_meter` has the rates that the plan's targets are counted in."""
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
    # An excerpt has to be within its target in the plan's tokens and in the target model's.
    meter = max(source_meter, draft.meter, key=lambda meter: meter.rate)
    for index, proposal in actions.items():
        entry, why = source[index], f"{proposal.action}: {proposal.reason}"
        notice = partial(draft.wording.placeholder, entry, tool=tools.get(entry.call_id, ""))
        if draft.entries[index] is None:
            continue
        if proposal.action is Action.EVICT and entry.kind not in (CALL, RESULT):
            draft.replace((index,), None, Fate.EVICTED, why)
        elif proposal.action is Action.EVICT:
            draft.shorten(index, _nameless(stand_in(entry, _EVICTED)), Fate.EVICTED, why)
        elif proposal.action is Action.EXTERNALIZE:
            draft.shorten(index, _nameless(stand_in(entry, notice("moved out"))), Fate.MOVED, why)
        elif proposal.action is Action.COMPRESS and proposal.target_tokens:
            draft.shorten(index, _compressed(entry, notice("cut"), proposal.target_tokens, meter, draft), Fate.CUT, why)


def _nameless(entry: Entry) -> Entry:
    """Without its subject, which a ledger or a marker would quote."""
    return replace(entry, subject="")


def _compressed(entry: Entry, notice: str, tokens: int, meter: Meter, draft: Draft) -> Entry:
    excerpt = cut_to(entry, notice, tokens, meter, draft.read)
    if meter.cost(excerpt) <= tokens:
        return excerpt
    # The target has no room for the notice. The unit's own `recoveryRef` still recalls it.
    head = quotable(entry, draft.read)[: tokens * 4]
    while head and meter.cost(stand_in(entry, head + GAP)) > tokens:
        head = head[: len(head) * 3 // 4]
    return stand_in(entry, head + GAP)
