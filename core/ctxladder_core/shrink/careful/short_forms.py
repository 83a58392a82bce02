"""The short form of each entry in reach: an excerpt by itself, or its part of a ledger.

All forms share one choice of key lines, made so that the history would just fit if everything in reach took
its shortest form. Rungs that stop early therefore leave more, never less.
"""

from collections.abc import Collection
from functools import cached_property

from ctxladder_core.conversation.entry import CALL, NOTE, PROMPT, REPLY, Act, Entry, written
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.shrink.careful.key_lines import KeyLine, Passage, rank_key_lines
from ctxladder_core.shrink.careful.ledger import heading, input_lines, ledger_lines, ledger_notice, quoted
from ctxladder_core.shrink.careful.survey import Item, Survey, views_a_file, views_one_of
from ctxladder_core.shrink.excerpt import GAP_WEIGHT, LINE_WEIGHT, joined, lines_of, split_lines
from ctxladder_core.shrink.ladder import Draft
from ctxladder_core.shrink.stand_ins import all_originals, quotable, stand_in

# What each line of a passage is worth in itself, beside the names in it.
_WORDS = 0.25
_INPUT_WORTH = {Act.EDIT: 1.0, Act.RUN: 1.0}
_OTHER_CODE = 0.25
_VIEWED_CODE = 0.5
_ANY_LINE = 0.02

_MOST_CHARS = 120_000
"""Of one body, key lines are sought in this much of its head and tail."""
_MOST_LINES = 3000
_LONGEST_RUN = 80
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
        self._oversized = {
            item.result: item
            for item in survey.held_items
            if item.result and survey.held[item.result] < draft.costs[item.result] and self.has_key_lines(item.result)
        }
        """Held results that have to be cut. Beyond their allotment, their lines compete like any others."""
        for index, item in self._oversized.items():
            self._passages[index] = self._passage(item, index, self._age(index))
        self._passages = dict(sorted(self._passages.items()))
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

    def has_key_lines(self, index: int) -> bool:
        """Whether all of an entry is searched for key lines, so that their numbers hold for its whole text."""
        return self._source[index].chars <= _MOST_CHARS

    def allotment(self, index: int) -> int:
        """The tokens that a held entry may take."""
        lines = (self._passages[index].lines[line] for line in self.kept.get(index, ()))
        weight = sum(weigh(line) + LINE_WEIGHT + GAP_WEIGHT // 2 for line in lines)
        return min(self._draft.costs[index], self._survey.held[index] + self._draft.meter.tokens_of(weight) - 1)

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
        lines = ledger_lines((self._source[item.first], self._failed(item), self._quoted(item)) for item in run)
        text = "\n".join([ledger_notice(self._draft.wording, calls, chars), *lines])
        return indexes, written(NOTE, text, self._source[indexes[0]], gone)

    def _is_answer(self, index: int) -> bool:
        """Whether an entry is a reply that no call follows: the agent's report to the person."""
        following = self._source[index + 1 : index + 2]
        return self._source[index].kind is REPLY and not (following and following[0].kind is CALL)

    def _failed(self, item: Item) -> bool:
        return item.result is not None and self._source[item.result].failed

    def _quoted(self, item: Item) -> list[str]:
        lines: list[str] = []
        for index in (index for index in item.indexes if index in self.kept):
            # The heading of an edit says what its lines are. Any other input has to be told from the output.
            sign = "> " * (self._source[index].kind is CALL and self._source[index].act is not Act.EDIT)
            lines += [sign + line for line in quoted(self._passages[index].lines, self.kept[index])]
        return lines

    def _age(self, index: int) -> int:
        return (len(self._source) - index) // 2

    def _passage(self, item: Item, index: int, age: int) -> Passage:
        entry, call = self._source[index], self._source[item.first]
        self._draft.report_progress()
        text = quotable(entry, self._draft.read)
        if entry.kind is CALL:
            lines, replaced = input_lines(entry, text)
            worth = _INPUT_WORTH.get(entry.act, _ANY_LINE)
            return Passage(lines[:_MOST_LINES], age, True, worth, entry.act is Act.EDIT, replaced=replaced)
        if len(text) > _MOST_CHARS:
            text = f"{text[: _MOST_CHARS // 2]}\n{text[-_MOST_CHARS // 2 :]}"
        lines = split_lines(text)
        if entry.kind is REPLY:
            return Passage(lines, age, True, _WORDS, is_answer=self._is_answer(index))
        if call.act is Act.EDIT and not entry.failed:
            # Its first line only confirms the edit. Some clients then show the code around it.
            return Passage(["", *lines[1:]], age, False, _VIEWED_CODE, is_code=True)
        if views_a_file(call) and not entry.failed:
            is_edited = views_one_of(call, self._survey.working_files)
            return Passage(lines, age, False, _VIEWED_CODE if is_edited else _OTHER_CODE, is_code=True)
        return Passage(lines, age, False, _VIEWED_CODE if call.act is Act.PLAN else _ANY_LINE, failed=entry.failed)

    def _fit(self) -> None:
        """Choose as many key lines as leave the shortest history within the budget."""
        draft, survey = self._draft, self._survey
        room = draft.budget - survey.marker
        staying = [
            Passage(
                lines_of(entry, draft.read(entry)),
                self._age(index),
                entry.kind in (CALL, REPLY, PROMPT),
            )
            for index, allotted in sorted(survey.held.items())
            if (entry := self._source[index]) and not (entry.picture or entry.sealed or draft.costs[index] > allotted)
        ]
        staying.append(
            Passage(
                [heading(self._source[item.first]) for item in survey.in_reach],
                len(self._source),
                typed=False,
            )
        )
        spare = draft.meter.weight_within(room - self._shortest())
        ranked = rank_key_lines(list(self._passages.values()), staying, spare, draft.report_progress)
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
        """The tokens of all that is held or in reach, if every rung did all that it can."""
        draft = self._draft
        draft.report_progress()
        total, folded = sum(map(self.allotment, self._survey.held)), set()
        for run in self.runs:
            indexes, ledger = self.ledger(run)
            total += min(draft.meter.cost(ledger), sum(draft.costs[index] for index in indexes))
            folded.update(indexes)
        rest = (item.first for item in self._survey.in_reach if item.first not in folded)
        return total + sum(min(draft.costs[index], draft.meter.cost(self.excerpt(index))) for index in rest)
