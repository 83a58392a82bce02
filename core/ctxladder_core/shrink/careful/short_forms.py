"""The short form of each entry in reach: an excerpt by itself, or its part of a ledger.

All forms share one choice of key lines, made so that the history would just fit if everything in reach took
its shortest form. Rungs that stop early therefore leave more, never less.
"""

from collections.abc import Collection
from functools import cached_property

from ctxladder_core.conversation.entry import CALL, NOTE, PROMPT, REPLY, Act, Entry, written
from ctxladder_core.shrink.careful.key_lines import KeyLine, Passage, rank_key_lines
from ctxladder_core.shrink.careful.ledger import heading, ledger_lines, ledger_notice
from ctxladder_core.shrink.careful.survey import Item, Survey, views_a_file, views_one_of
from ctxladder_core.shrink.excerpt import GAP, joined, split_lines
from ctxladder_core.shrink.ladder import Draft
from ctxladder_core.shrink.stand_ins import all_originals, originals, stand_in

# What each line of a passage is worth in itself, beside the names in it.
_WORDS = 0.4
_COMMAND = 1.0
_OTHER_CODE = 0.25
_EDITED_CODE = 1.0
_VIEWED_CODE = 0.5
_ANY_LINE = 0.02

MOST_CHARS = 120_000
"""Of one body, key lines are sought in this much of its head and tail."""
_LONGEST_RUN = 40
_FITTING_ROUNDS = 4


class ShortForms:
    def __init__(self, draft: Draft, survey: Survey, superseded: Collection[int]) -> None:
        self._draft, self._survey, self._source = draft, survey, draft.source
        self._passages = {
            index: self._passage(item, index, self._age(item.first))
            for item in survey.in_reach
            for index in item.indexes
            if index not in superseded
        }
        self.kept: dict[int, list[int]] = {}
        """The key lines of each entry, by its index."""
        self._fit()

    @cached_property
    def runs(self) -> list[list[Item]]:
        """The stretches of calls, with the remarks and notes among them, that nothing which stays parts."""
        runs: list[list[Item]] = [[]]
        previous = 0
        for item in self._survey.in_reach:
            parted = any(not entry.call_id for entry in self._source[previous + 1 : item.first])
            if parted or len(runs[-1]) == _LONGEST_RUN:
                runs.append([])
            if not self._is_answer(item.first):
                runs[-1].append(item)
                previous = item.first
        return [run for run in runs if any(item.result for item in run)]

    def excerpt(self, index: int) -> Entry:
        kept = self.kept.get(index)
        notice = self._survey.notice(index, "cut" if kept else "cleared")
        lines = joined(self._passages[index].lines, kept) if kept else ()
        return stand_in(self._source[index], "\n".join([notice, *lines]))

    def ledger(self, run: list[Item]) -> tuple[list[int], Entry]:
        """The places that a run takes, and the ledger that can stand for them."""
        indexes = sorted(index for item in run for index in item.indexes)
        gone = all_originals(self._source[index] for index in indexes)
        calls, chars = sum(entry.kind is CALL for entry in gone), sum(entry.chars for entry in gone)
        lines = ledger_lines((self._heading(item), self._quoted(item)) for item in run)
        text = "\n".join([ledger_notice(self._draft.wording, calls, chars), *lines])
        return indexes, written(NOTE, text, self._source[indexes[0]], gone)

    def _is_answer(self, index: int) -> bool:
        """Whether an entry is a reply that no call follows: the agent's report to the person."""
        following = self._source[index + 1 : index + 2]
        return self._source[index].kind is REPLY and not (following and following[0].kind is CALL)

    def _heading(self, item: Item) -> str:
        return heading(self._source[item.first], item.result is not None and self._source[item.result].failed)

    def _quoted(self, item: Item) -> list[str]:
        quoted: list[str] = []
        for index in item.indexes:
            if kept := self.kept.get(index):
                lines = list(joined(self._passages[index].lines, kept))
                quoted += lines[lines[0] == GAP : len(lines) - (lines[-1] == GAP)]
        return [f" {line.strip()}" for line in quoted]

    def _age(self, index: int) -> int:
        return (len(self._source) - index) // 2

    def _passage(self, item: Item, index: int, age: int) -> Passage:
        entry, call = originals(self._source[index])[0], self._source[item.first]
        text = "" if entry.picture or entry.sealed else self._draft.read(entry)
        if len(text) > MOST_CHARS:
            text = f"{text[: MOST_CHARS // 2]}\n{text[-MOST_CHARS // 2 :]}"
        is_code = call.act is Act.EDIT or (entry.kind is not CALL and views_a_file(call))
        if entry.kind is REPLY:
            worth = _WORDS
        elif call.act is Act.EDIT:
            worth = _EDITED_CODE if entry.kind is CALL else _VIEWED_CODE
        elif entry.kind is CALL:
            worth = _COMMAND if call.act is Act.RUN else _ANY_LINE
        elif is_code:
            worth = _VIEWED_CODE if views_one_of(call, self._survey.working_files) else _OTHER_CODE
        else:
            worth = _ANY_LINE
        return Passage(
            split_lines(text, entry.kind is CALL),
            age,
            entry.kind in (CALL, REPLY),
            worth,
            is_code,
            entry.failed,
        )

    def _fit(self) -> None:
        """Choose as many key lines as leave the shortest history within the budget."""
        draft, survey = self._draft, self._survey
        room = draft.budget - survey.marker - sum(draft.costs[index] for index in survey.held)
        staying = [
            Passage(
                split_lines(draft.read(entry), entry.kind is CALL),
                self._age(index),
                entry.kind in (CALL, REPLY, PROMPT),
            )
            for index in sorted(survey.held)
            if (entry := draft.entries[index]) and not entry.picture and not entry.sealed
        ]
        staying.append(
            Passage([self._heading(item) for item in survey.in_reach], len(self._source), typed=False)
        )
        ranked = rank_key_lines(
            list(self._passages.values()), staying, draft.meter.weight_within(room - self._shortest())
        )
        for attempt in range(_FITTING_ROUNDS):
            self._keep(ranked)
            excess = self._shortest() - room
            if excess <= 0:
                return
            # Marks and indentation are not in a line's weight. Each round gives up a little more than the last.
            weight = draft.meter.weight_within(excess + 8) * 2**attempt
            while ranked and weight > 0:
                weight -= ranked.pop().weight
        self._keep(ranked)

    def _keep(self, ranked: list[KeyLine]) -> None:
        indexes = list(self._passages)
        self.kept = {}
        for key_line in ranked:
            self.kept.setdefault(indexes[key_line.passage], []).append(key_line.line)

    def _shortest(self) -> int:
        """The tokens of all that is in reach, if every rung did all that it can."""
        draft = self._draft
        total, folded = 0, set()
        for run in self.runs:
            indexes, ledger = self.ledger(run)
            total += min(draft.meter.cost(ledger), sum(draft.costs[index] for index in indexes))
            folded.update(indexes)
        rest = (item.first for item in self._survey.in_reach if item.first not in folded)
        return total + sum(min(draft.costs[index], draft.meter.cost(self.excerpt(index))) for index in rest)
