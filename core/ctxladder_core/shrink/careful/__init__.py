"""The careful policy: keep what whoever takes over needs, in the words that it was written in.

All that a history holds is put in one order, which does not depend on the budget: the person's words, where the
work stopped, what the agent said, and then its calls and their output. The longest start of that order that fits
is kept. So more room never keeps less, and a history is unfittable only if its last prompt is.

This module finds the most pieces that fit, and applies that layout one kind of loss at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise

from ctxladder_core.conversation.entry import CALL, IMAGE, PROMPT, REPLY, Entry
from ctxladder_core.shrink.careful.layout import Form, Layout
from ctxladder_core.shrink.careful.passages import Focus, Passages
from ctxladder_core.shrink.careful.ranking import last_prompt, ranked, required
from ctxladder_core.shrink.careful.work import Work
from ctxladder_core.shrink.carrying import translation
from ctxladder_core.shrink.ladder import Draft, Dropping, Fate, Policy, Rung, marker_tokens

_FIRST_STRIDE = 64
_SUPERSEDED, _IMAGES, _OUTPUT, _PASTES, _REPLIES = _CUTS = (
    ("remove-superseded", "Cut output that a later call shows again."),
    ("remove-old-images", "Replace old images by a placeholder."),
    ("cut-long-output", "Cut output and client notes to the runs of lines that matter."),
    ("cut-pastes", "Cut what was pasted into long prompts; typed words stay."),
    ("cut-old-replies", "Cut old replies to their opening and closing paragraphs."),
)


def careful_rungs(draft: Draft) -> Iterator[Rung]:
    """The rungs that have something to do. Together they give up no more than the budget demands."""
    passages, needed = Passages(draft), required(draft)
    work = Work(draft, passages, Focus(draft.source, draft.read))
    layout = Layout(draft, passages, chain(needed, ranked(draft, passages, work)))
    forms = layout.forms(_most_that_fit(len(needed), layout.has, partial(_fits, draft, layout)))

    shown = {place: entry for form in forms if not form.folded for place, entry in form.entries.items()}
    changed = {place: entry for place, entry in sorted(shown.items()) if entry is not draft.source[place]}
    if calls := [place for place, entry in changed.items() if entry.kind is CALL]:
        yield translation(calls)
    excerpted = {place for form in forms for place in form.excerpted}
    cuts: dict[tuple[str, str], list[tuple[int, Entry, Fate, str]]] = {rung: [] for rung in _CUTS}
    for place, entry in changed.items():
        if entry.kind is not CALL:
            rung, why = _cut_of(draft.source[place], work.superseded.get(place))
            cuts[rung].append((place, entry, Fate.CUT if place in excerpted else Fate.CLEARED, why))
    ledgers = [form for form in forms if form.folded]
    yield from (Rung(*rung, partial(_cut, cuts[rung])) for rung in (_SUPERSEDED, _IMAGES, _OUTPUT) if cuts[rung])
    if ledgers:
        yield Rung("fold-old-calls", "Fold old calls and their results into ledgers.", partial(_fold, ledgers))
    yield from (Rung(*rung, partial(_cut, cuts[rung])) for rung in (_PASTES, _REPLIES) if cuts[rung])
    staying = sorted([*shown, *(place for form in ledgers for place in form.folded)])
    if _is_worth_dropping(draft, staying):
        yield Rung("drop-oldest-turns", "Drop the rest behind a marker; prompts go last.", partial(_drop, staying))


def _most_that_fit(least: int, exists: Callable[[int], bool], fits: Callable[[int], bool]) -> int:
    """Which counts are tried depends only on the answers so far. So a larger budget never ends at a smaller one."""
    low, stride = least, _FIRST_STRIDE
    while fits(low + stride):
        low += stride
        if not exists(low):
            return low
        stride += stride // 2
    high = low + stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _fits(draft: Draft, layout: Layout, count: int) -> bool:
    forms = layout.forms(count)
    drops = sum([len(form.folded or form.entries) for form in forms]) < len(draft.source)
    marker = marker_tokens(draft) if drops else 0
    return sum([form.tokens for form in forms]) + marker + draft.aside <= draft.budget


def _is_worth_dropping(draft: Draft, staying: Sequence[int]) -> bool:
    """A few words that would cost less than their marker stay. A call does not: alone, it could mislead."""
    marker = marker_tokens(draft)
    if len(draft.source) - len(staying) > marker:
        return True
    going = set(range(len(draft.source))).difference(staying)
    return sum([draft.costs[place] for place in going]) > marker or any(draft.source[place].call_id for place in going)


def _cut_of(entry: Entry, superseded: str | None) -> tuple[tuple[str, str], str]:
    if superseded:
        return _SUPERSEDED, superseded
    by_kind = {IMAGE: (_IMAGES, "an old image"), PROMPT: (_PASTES, "a long paste"), REPLY: (_REPLIES, "an old reply")}
    return by_kind.get(entry.kind, (_OUTPUT, "long output" if entry.call_id else f"a long {entry.kind}"))


def _cut(cuts: Sequence[tuple[int, Entry, Fate, str]], draft: Draft) -> None:
    for place, entry, fate, why in cuts:
        draft.replace((place,), entry, fate, why)


def _fold(ledgers: Sequence[Form], draft: Draft) -> None:
    for form in ledgers:
        draft.exchange(form.folded, form.entries, Fate.FOLDED, "a run of old calls")


def _drop(staying: Sequence[int], draft: Draft) -> None:
    dropping = Dropping(draft, whole_turns=False)
    for before, after in pairwise([-1, *staying, len(draft.source)]):
        dropping.drop(range(before + 1, after), "too old for the budget")
    dropping.mark()


CAREFUL = Policy(careful_rungs, last_prompt, "last prompt", hands_over=True)
