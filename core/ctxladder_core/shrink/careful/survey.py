"""Looks a history over before any rung runs, from sizes and metadata alone.

It sorts the entries into three parts:

- **held**: the prompts, the summary, the plan, the last exchanges, open errors, and the latest views of the
  files being edited. Each has an allotment, and none is folded.
- **in reach**: the newest of the rest, of which the budget can show at least a ledger line each.
- **beyond reach**: older work. It will be dropped whatever the other rungs do, so they never read it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ctxladder_core.conversation.activity import (
    changed_files,
    exchanges_around,
    latest_open_errors,
    with_attachments,
)
from ctxladder_core.conversation.entry import CALL, MARKER, PROMPT, REPLY, SUMMARY, Act, Entry
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.shrink.careful.ledger import heading
from ctxladder_core.shrink.dropping import longest_marker_tokens, shortest_marker_tokens
from ctxladder_core.shrink.ladder import Draft

# Shares of the room that the prompts leave.
_SUMMARY_SHARE = 0.4
_PLAN_SHARE = 0.3
_TASK_SHARE = 0.05
_LAST_EXCHANGE_SHARE = 0.07
_ERROR_SHARE = 0.05
_VIEW_SHARE = 0.1

_LEDGER_SHARE = 0.2
"""Of what the held entries leave: the most that the headings of ledgers may take."""
_PROMPT_SHARE = 0.5
"""Of the budget, when the prompts alone do not fit."""
_LAST_EXCHANGES = 3
_ERROR_TOKENS = 400
_NOTICE_TOKENS = 60
_REACH = 14
"""How many times the room the entries in reach may be."""
_MOST_REACH = 400_000
"""Tokens in reach, unless the room itself is of that order. It bounds the text that is read."""
_WORKING_FILES = 8

_LANDMARKS = frozenset({PROMPT, SUMMARY, MARKER})
_PLANNING = frozenset({Act.PLAN, Act.TASK})
_STANDING = _PLANNING | {Act.RULES}
_VIEWS_A_FILE = re.compile(r"(?:^|[;&] ?|-l?c )(?:cat|nl|sed -n|head|tail|bat) (?!<<|>)")


@dataclass(frozen=True, slots=True)
class Item:
    """What stays or goes together: a call with its result, or one other entry."""

    indexes: tuple[int, ...]

    @property
    def first(self) -> int:
        return self.indexes[0]

    @property
    def result(self) -> int | None:
        return self.indexes[1] if len(self.indexes) > 1 else None


class Survey:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._source, self._costs = draft, draft.source, list(draft.costs)
        self._results: dict[int, int] = {}
        self.held: dict[int, int] = {}
        """The tokens allotted to each held entry."""
        self.held_items: list[Item] = []
        """The held items other than prompts, the most needed first."""
        self._special = [
            index for index, entry in enumerate(draft.source) if entry.kind in _LANDMARKS or entry.act in _STANDING
        ]
        """The few entries that matter wherever they are."""
        self.prompts = [
            index
            for index in self._special
            if draft.source[index].kind is PROMPT or draft.source[index].act is Act.RULES
        ]
        """The person's prompts, and system messages."""
        typed = [place for place, index in enumerate(self.prompts) if draft.source[index].kind is PROMPT]
        self._first_prompt = typed[0] if typed else 0
        self.last_prompt = self.prompts[typed[-1]] if typed else None
        self._left = draft.budget - shortest_marker_tokens(draft)
        self._hold_anchors()
        oldest_prompt = self._hold_prompts()
        self._room = self._left = max(0, self._left)
        self.working_files = changed_files(draft.source[-400:])[:_WORKING_FILES]
        self._hold_summaries()
        self._hold_last_exchanges()
        self._hold_plans()
        draft.report_progress()
        self._hold_errors()
        self._hold_views()
        self.horizon, self.in_reach = self._reach(oldest_prompt)
        """Entries before the horizon that are not held are beyond reach. The items in reach are oldest first."""
        self.beyond = sum(self._costs[: self.horizon]) - sum(self._costs[i] for i in self.held if i < self.horizon)
        """The tokens beyond reach."""
        self.marker = self._marker_tokens() if self.beyond else 0
        """The tokens set aside for the marker."""

    def notice(self, index: int, verb: str) -> str:
        """The placeholder for an entry that is held or in reach."""
        entry = self._source[index]
        return self._draft.wording.placeholder(entry, verb, self._tools.get(entry.call_id, ""))

    @cached_property
    def _tools(self) -> dict[str, str]:
        entries = (self._source[index] for index in (*self.held, *(item.first for item in self.in_reach)))
        return {entry.call_id: entry.tool for entry in entries if entry.kind is CALL}

    def _item(self, index: int) -> Item:
        if self._source[index].kind is not CALL:
            return Item((index,))
        if index not in self._results:
            self._results |= exchanges_around(self._source, index)
        return Item((index, *with_attachments(self._source, self._results[index])))

    def _newest_first(self) -> Iterator[Item]:
        for index in range(len(self._source) - 1, -1, -1):
            entry = self._source[index]
            if index not in self.held and entry.kind is not PROMPT and (entry.kind is CALL or not entry.call_id):
                yield self._item(index)

    def _hold(self, item: Item, within: float, cap: float | None = None) -> int:
        """Hold an item if it fits `within` so many tokens once its texts are cut to `cap`. Return what it takes."""
        if item.first in self.held:
            return 0
        allotted = {index: self._allotment(index, cap) for index in item.indexes}
        tokens = sum(allotted.values())
        if tokens > min(within, self._left):
            return 0
        self.held |= allotted
        self.held_items.append(item)
        self._left -= tokens
        return tokens

    def _allotment(self, index: int, cap: float | None) -> int:
        entry, cost = self._source[index], self._costs[index]
        if cap is None or entry.kind is CALL or entry.sealed or index in self._draft.pinned:
            return cost
        return min(cost, max(_NOTICE_TOKENS, int(cap)))

    def _hold_each(self, items: Iterable[Item], share: float, cap: float | None = None) -> None:
        within = self._room * share
        for item in items:
            within -= self._hold(item, within, cap)
            if within < _NOTICE_TOKENS:
                break

    def _hold_anchors(self) -> None:
        for index in self._draft.anchored:
            self.held[index] = self._allotment(index, _NOTICE_TOKENS)
            self._left -= self.held[index]
            if self._source[index].kind is CALL:
                for attached in set(self._item(index).indexes) - self._draft.anchored:
                    self.held[attached] = self._allotment(attached, _NOTICE_TOKENS)
                    self._left -= self.held[attached]

    def _hold_prompts(self) -> int:
        """Hold the prompts, cut if they do not all fit. Return the place from which none had to be left out."""
        free = [index for index in self.prompts if index not in self.held]
        crowded = sum(self._costs[index] for index in free) > self._left
        first, share = self.prompts[: self._first_prompt + 1], self._draft.budget * _PROMPT_SHARE
        for index in (index for index in self.prompts_by_need() if index not in self.held):
            tokens = self._costs[index]
            stays_whole = not crowded or index == self.last_prompt or (index in first and tokens <= self._left)
            if not stays_whole:
                tokens = self._allotment(index, min(self._left / 2, share if index in first else share / 5))
                if tokens > min(self._left, share):
                    return self.prompts[-1] if index in first else index + 1
            self.held[index] = tokens
            self._left -= tokens
            share -= tokens
        return 0

    def prompts_by_need(self) -> list[int]:
        """The last prompt; the first, with any standing instructions before it; and then the newest."""
        last = [] if self.last_prompt is None else [self.last_prompt]
        return list(dict.fromkeys([*last, *self.prompts[: self._first_prompt + 1], *reversed(self.prompts)]))

    def _hold_summaries(self) -> None:
        places = [index for index in self._special if self._source[index].kind in (SUMMARY, MARKER)]
        for index in reversed(places):
            share = _SUMMARY_SHARE if self._source[index].kind is SUMMARY else _TASK_SHARE
            self._hold(Item((index,)), self._left, self._room * share)

    def _hold_last_exchanges(self) -> None:
        cap, calls = self._room * _LAST_EXCHANGE_SHARE, 0
        for item in islice(self._newest_first(), 2 * _LAST_EXCHANGES):
            self._hold(item, 3 * cap, cap)
            calls += item.result is not None
            if calls == _LAST_EXCHANGES:
                break

    def _hold_plans(self) -> None:
        planning = [index for index in self._special if self._source[index].act in _PLANNING]
        latest = {self._source[index].tool: index for index in planning if self._source[index].act is Act.PLAN}
        self._hold_each(map(self._item, sorted(latest.values(), reverse=True)), _PLAN_SHARE, _ERROR_TOKENS)
        tasks = (index for index in reversed(planning) if self._source[index].act is Act.TASK)
        self._hold_each(map(self._item, tasks), _TASK_SHARE)

    def _hold_errors(self) -> None:
        failed = (self._item(call) for call, _ in latest_open_errors(self._source))
        self._hold_each(failed, _ERROR_SHARE, min(_ERROR_TOKENS, self._room * _ERROR_SHARE / 2))

    def _hold_views(self) -> None:
        def views() -> Iterator[Item]:
            seen = set()
            for index in range(len(self._source) - 1, max(-1, len(self._source) - 400), -1):
                call = self._source[index]
                if call.kind is CALL and call.digest not in seen and views_one_of(call, self.working_files):
                    seen.add(call.digest)
                    yield self._item(index)

        self._hold_each(views(), _VIEW_SHARE)

    def _reach(self, oldest: int) -> tuple[int, list[Item]]:
        items: list[Item] = []
        text = min(self._room * _REACH, max(_MOST_REACH, self._room * 3))
        ledger = max(self._left * _LEDGER_SHARE, 0)
        horizon = len(self._source)
        for item in self._newest_first():
            entry = self._source[item.first]
            # One giant result must not put all that came before it out of reach.
            text -= min(sum(self._costs[index] for index in item.indexes), self._room)
            ledger -= self._draft.meter.tokens_of(weigh(heading(entry))) + (_NOTICE_TOKENS // 4) * (entry.kind is REPLY)
            if text < 0 or ledger < 0 or item.first < oldest:
                return self._between_exchanges(horizon, items)
            items.append(item)
            horizon = item.first
        return self._between_exchanges(oldest, items)

    def _marker_tokens(self) -> int:
        gone = [entry for index, entry in enumerate(self._source[: self.horizon]) if index not in self.held]
        return min(longest_marker_tokens(self._draft, gone), shortest_marker_tokens(self._draft) + self._left // 4)

    def _between_exchanges(self, horizon: int, items: list[Item]) -> tuple[int, list[Item]]:
        """Move the horizon on until it parts no call from its result."""
        source = self._source
        while 0 < horizon < len(source) and (
            source[horizon - 1].kind in (CALL, REPLY)
            if source[horizon].kind in (CALL, REPLY)
            else source[horizon].call_id
        ):
            horizon += 1
        return horizon, [item for item in reversed(items) if item.first >= horizon]


def views_a_file(call: Entry) -> bool:
    """Whether a call shows the text of a file, with a tool for reading or in a shell."""
    return call.act is Act.READ or (call.act is Act.RUN and _VIEWS_A_FILE.search(call.subject) is not None)


def views_one_of(call: Entry, files: Sequence[str]) -> bool:
    if not views_a_file(call):
        return False
    words = [call.subject] if call.act is Act.READ else [word.strip("'\"") for word in call.subject.split()]
    return any(
        path == word or path.endswith(f"/{word}") or word.endswith(f"/{path}") for path in files for word in words
    )
