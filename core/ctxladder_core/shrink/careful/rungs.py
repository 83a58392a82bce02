"""The rungs of the careful policy. Each works oldest first, and stops as soon as the history will fit."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse, pairwise

from ctxladder_core.conversation.entry import IMAGE, NOTE, REPLY, RESULT, Act, Entry, Kind
from ctxladder_core.shrink.careful.short_forms import ShortForms
from ctxladder_core.shrink.careful.survey import Item, Survey
from ctxladder_core.shrink.dropping import Dropping
from ctxladder_core.shrink.excerpt import cut_to
from ctxladder_core.shrink.ladder import Draft, Fate
from ctxladder_core.shrink.stand_ins import stand_in

_STUB_CHARS = 300
"""A shorter view of a file may be the client's "unchanged since the last read", which replaces nothing."""


class Careful:
    """What the rungs share: the survey, and the short forms once they are needed."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._survey = Survey(draft)
        self._superseded = _superseded(draft, self._survey)

    @cached_property
    def _forms(self) -> ShortForms:
        return ShortForms(self._draft, self._survey, self._superseded)

    @property
    def _excess(self) -> int:
        """What is over budget, if all that is beyond reach had gone already."""
        return self._draft.excess - self._survey.beyond + self._survey.marker

    def _while_over(self, *kinds: Kind) -> Iterator[int]:
        """The untouched entries of these kinds that are in reach, oldest first, while there is an excess."""
        draft = self._draft
        for item in self._survey.in_reach:
            for index in item.indexes:
                if self._excess <= 0:
                    return
                if draft.entries[index] is draft.source[index] and draft.source[index].kind in kinds:
                    yield index

    def remove_superseded(self, draft: Draft) -> None:
        for index in self._while_over(RESULT):
            if why := self._superseded.get(index):
                draft.shorten(
                    index, stand_in(draft.source[index], self._survey.notice(index, "cleared")), Fate.CLEARED, why
                )

    def remove_images(self, draft: Draft) -> None:
        for index in self._while_over(IMAGE):
            draft.shorten(
                index,
                stand_in(draft.source[index], self._survey.notice(index, "removed")),
                Fate.CLEARED,
                "an old image",
            )

    def cut_held(self, draft: Draft) -> None:
        for index, allotted in sorted(self._survey.held.items()):
            if draft.costs[index] > allotted and self._excess > 0:
                tokens = max(self._forms.allotment(index), draft.costs[index] - self._excess)
                self._cut(index, tokens, "needed, but too large")

    def cut_output(self, draft: Draft) -> None:
        for index in self._while_over(RESULT, NOTE):
            self._cut_to_key_lines(index, "old output")

    def cut_replies(self, draft: Draft) -> None:
        for index in self._while_over(REPLY):
            self._cut_to_key_lines(index, "an old reply")

    def _cut_to_key_lines(self, index: int, why: str) -> None:
        draft = self._draft
        excerpt, enough = self._forms.excerpt(index), draft.costs[index] - self._excess
        if draft.meter.cost(excerpt) >= enough:
            draft.shorten(index, excerpt, Fate.CUT if index in self._forms.kept else Fate.CLEARED, why)
        else:
            # This is the last cut that is needed, so it keeps all that it can.
            self._cut(index, enough, why)

    def _cut(self, index: int, tokens: int, why: str) -> None:
        draft, entry = self._draft, self._draft.source[index]
        first = self._forms.kept.get(index, []) if self._forms.has_key_lines(index) else []
        notice = self._survey.notice(index, "removed" if entry.picture else "cut")
        draft.shorten(index, cut_to(entry, notice, tokens, draft.meter, draft.read, first), Fate.CUT, why)

    def fold_calls(self, draft: Draft) -> None:
        for run in self._forms.runs if self._excess > 0 else ():
            if self._saving(run) > self._excess:
                run = run[: self._fewest_to_fold(run)]
            if self._saving(run) > 0:
                draft.replace(*self._forms.ledger(run), Fate.FOLDED, "a run of old calls")
            if self._excess <= 0:
                return

    def _fewest_to_fold(self, run: list[Item]) -> int:
        return 1 + bisect_left(range(1, len(run)), self._excess, key=lambda count: self._saving(run[:count]))

    def _saving(self, run: list[Item]) -> int:
        indexes, ledger = self._forms.ledger(run)
        return sum(self._draft.costs[index] for index in indexes) - self._draft.meter.cost(ledger)

    def drop(self, draft: Draft) -> None:
        survey = self._survey
        dropping = Dropping(draft, lists_files=True)
        turns = [index for index in survey.prompts if index < survey.horizon]
        for start, end in pairwise([0, *turns, survey.horizon]):
            dropping.drop(filterfalse(survey.held.__contains__, range(start, end)), "too old for the budget")
        prompts = (Item((index,)) for index in reversed(survey.prompts_by_need()) if index != survey.last_prompt)
        for items, why in (
            (survey.in_reach, "the oldest work left"),
            (reversed(survey.held_items), "no room is left for it"),
            (prompts, "prompts alone do not fit"),
        ):
            for item in items:
                if dropping.fits(with_index=False):
                    break
                dropping.drop(item.indexes, why)
        dropping.mark()


def _superseded(draft: Draft, survey: Survey) -> dict[int, str]:
    """The results that a later one shows again or replaces, each with the reason."""
    reasons: dict[int, str] = {}
    outputs: set[int] = set()
    attempts: set[object] = set()
    for item in sorted([*survey.in_reach, *survey.held_items], key=lambda item: -item.first):
        if item.result is None:
            continue
        call, result = draft.source[item.first], draft.source[item.result]
        attempt = _attempt(call)
        if result.digest in outputs:
            reasons[item.result] = "a later result is the same"
        elif attempt in attempts:
            reasons[item.result] = "read again later" if call.act is Act.READ else "run again later"
        outputs.add(result.digest)
        if call.act is Act.RUN or (call.act is Act.READ and not result.failed and result.chars > _STUB_CHARS):
            attempts.add(attempt)
    return reasons


def _attempt(call: Entry) -> object:
    """A command is the same whatever its description; a read, only if its range is the same too."""
    return call.attempt if call.act is Act.RUN and call.subject else (call.tool, call.digest)
