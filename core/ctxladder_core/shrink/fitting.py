"""Fits a history into its budget together with what goes along with it: the rules and the hand-over note.

The least that a policy keeps comes first, then the rules, then the note. The ladder gets what they leave.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ctxladder_core.conversation.entry import NOTE, RESULT, Entry
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.shrink.dropping import shortest_marker_tokens
from ctxladder_core.shrink.hand_over import MOST_TOKENS, HandOver, is_hand_over
from ctxladder_core.shrink.ladder import Change, Draft, Fate, Policy, Rung, Step
from ctxladder_core.shrink.rules import cut_rules, with_rules
from ctxladder_core.shrink.translating import foreign_calls, translation

_NOTE_SHARE = 4
"""When the ladder has to make room, the note takes at most one part in so many."""
_PLACEHOLDER_TOKENS = 60


@dataclass
class Fitting:
    """One history on its way through the steps. `draft.aside` counts the rules and the note."""

    draft: Draft
    rules: list[Entry]
    steps: list[Step] = field(default_factory=list)
    note: Entry | None = None
    replaced_notes: Sequence[Entry] = ()

    def history(self) -> tuple[Entry, ...]:
        return with_rules([*self.draft.history(), *filter(None, [self.note])], self.rules)

    def run(self, rung: Rung) -> None:
        self.steps.append(self.draft.step(rung))

    def spare_if_whole(self) -> int:
        """The tokens that are left if nothing is removed, and the calls are translated."""
        draft = self.draft
        places = foreign_calls(draft) if draft.excess <= 0 else ()
        growth = sum([draft.meter.cost(draft.translate(draft.source[at])) - draft.costs[at] for at in places])
        return -draft.excess - growth

    def keep_whole(self) -> None:
        if places := foreign_calls(self.draft):
            self.run(translation(places))

    def remove_earlier_notes(self) -> None:
        places = [place for place, entry in enumerate(self.draft.source) if entry.kind is NOTE and is_hand_over(entry)]
        if places := [place for place in places if place not in self.draft.pinned]:
            self.replaced_notes = [self.draft.source[place] for place in places]
            why = "it is out of date"
            purpose = "Remove an earlier export's hand-over note."
            self.run(Rung("replace-hand-over", purpose, lambda draft: draft.replace(places, None, Fate.STRIPPED, why)))
            self.draft = self.draft.afresh()

    def add_note(self, note: Entry | None, findings: Findings) -> None:
        if note is None:
            findings.add("NO_HAND_OVER", None, "The budget has no room for a hand-over note; raise it.")
            return
        self.note = note
        change = Change((), note, 0, self.draft.meter.cost(note), Fate.STAYS, "the hand-over note")
        self._aside("hand-over", "Add a note that tells the next model where the work stands.", [change])

    def shrink(self, policy: Policy, hand_over: HandOver | None, findings: Findings) -> None:
        draft = self.draft
        room = draft.budget - _least_tokens(draft, policy)
        if draft.aside > room >= 0:
            self.rules, changes = cut_rules(self.rules, room, draft.meter, draft.read, draft.wording, findings)
            self._aside("cut-rules", "Cut the project's rules, since nothing else can give way.", changes)
        if hand_over and room >= 0:
            room, share = room - draft.aside, (draft.budget - draft.aside) // _NOTE_SHARE
            longest = draft.meter.cost(hand_over.within(MOST_TOKENS, shortened=True) or hand_over.shortest)
            reserved = min(room, longest, max(share, draft.meter.cost(hand_over.shortest)))
            self.add_note(hand_over.within(reserved, shortened=True), findings)
            # A note grows in leaps. If the ladder had what it leaves unused, a larger budget could keep less.
            draft.budget -= reserved - (draft.meter.cost(self.note) if self.note else 0)
        for rung in policy.rungs(draft) if draft.excess > 0 or hand_over else ():
            self.run(rung)

    def _aside(self, name: str, purpose: str, changes: Sequence[Change]) -> None:
        before = self.draft.total
        growth = sum([change.tokens_after - change.tokens_before for change in changes])
        self.draft.aside += growth
        self.draft.total += growth
        self.steps.append(Step(name, purpose, before, self.draft.total, tuple(changes)))


def _least_tokens(draft: Draft, policy: Policy) -> int:
    """The smallest history that a policy can make."""
    whole = {*policy.least(draft), *draft.pinned}
    tokens = shortest_marker_tokens(draft)
    for place in whole | draft.anchored:
        entry = draft.source[place]
        cost = draft.meter.cost(draft.translate(entry))
        tokens += min(cost, _PLACEHOLDER_TOKENS) if entry.kind is RESULT and place not in whole else cost
    return min(tokens, draft.total - draft.aside)
