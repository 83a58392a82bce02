"""Where the tokens in use are, and how they came to be there over the session's life.

The parts are estimates at the source's own rate, and always add up to the pressure. What the records do not
account for is a part of its own. If they account for too much, as when the agent has cleared old results and left no
record of it, all parts shrink alike.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from operator import attrgetter

from ctxladder_core.base.documents import Document, Large
from ctxladder_core.base.paths import below, parts_of
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import BOILERPLATE, CALL, PROMPT, Act, Entry, Kind, Purpose
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.pipelines import pipelines_of
from ctxladder_core.tokens.meter import Calibration

_MOST_SHARES = 200
_MOST_OVERHEAD = 3
_CLEARED_TOKENS = 12
"""Of the words that an agent leaves in the place of a result."""


class Part(StrEnum):
    OVERHEAD = "overhead"
    """The agent's system prompt, its tools, and what it adds to each session."""
    REASONING = "reasoning"
    SUMMARIES = "summaries"
    PROMPTS = "prompts"
    NOTES = "notes"
    REPLIES = "replies"
    CALLS = "calls"
    RESULTS = "results"
    IMAGES = "images"
    UNEXPLAINED = "unexplained"


class Grouping(StrEnum):
    PART = "part"
    COMMAND = "command"
    FILE = "file"
    TURN = "turn"


_PART_OF = {
    Kind.BOILERPLATE: Part.OVERHEAD,
    Kind.REASONING: Part.REASONING,
    Kind.SUMMARY: Part.SUMMARIES,
    Kind.MARKER: Part.SUMMARIES,
    Kind.PROMPT: Part.PROMPTS,
    Kind.NOTE: Part.NOTES,
    Kind.REPLY: Part.REPLIES,
    Kind.CALL: Part.CALLS,
    Kind.RESULT: Part.RESULTS,
    Kind.IMAGE: Part.IMAGES,
    Kind.OPAQUE: Part.UNEXPLAINED,
}


class Share(Document):
    name: str
    tokens: int


class Breakdown(Document):
    """Each list has the largest first. A tool's or a file's share is that of its calls and their results."""

    parts: tuple[Share, ...]
    overhead: tuple[Share, ...]
    """That part, split as far as the records allow."""
    by_tool: tuple[Share, ...]
    by_command: tuple[Share, ...]
    """The same, with the shell split by program. A line that runs several is shared evenly among them."""
    by_file: tuple[Share, ...]
    by_turn: tuple[Share, ...]


class TokenMap(Large, frozen=True):
    """What each entry that the agent sends adds to the tokens in use."""

    entries: Sequence[Entry]
    costs: Sequence[int]
    overhead: int
    used: int
    first_turn: int
    """How many prompts came before the last compaction."""
    kept: int
    """How many of the entries that compaction left."""
    cwd: str
    in_overhead: Mapping[int, int]
    """The tokens of each entry that is part of the `overhead`, by its place. Its own cost is 0."""
    definitions: int
    """The part of the `overhead` that defines tools, if that is recorded."""

    def breakdown(self) -> Breakdown:
        by_kind = dict.fromkeys(Kind, 0)
        calls: dict[str, Entry] = {}
        by_call: dict[tuple[str, Act, str], int] = {}
        for entry, cost in zip(self.entries, self.costs, strict=True):
            by_kind[entry.kind] += cost
            if entry.kind is CALL:
                calls[entry.call_id] = entry
            if call := calls.get(entry.call_id):
                key = call.tool, call.act, call.subject
                by_call[key] = by_call.get(key, 0) + cost
        parts: Counter[str] = Counter({Part.OVERHEAD: self.overhead})
        for kind, tokens in by_kind.items():
            parts[_PART_OF[kind]] += tokens
        parts[Part.UNEXPLAINED] += self.used - parts.total()
        tools: Counter[str] = Counter()
        commands: Counter[str] = Counter()
        files: Counter[str] = Counter()
        for (tool, act, subject), tokens in by_call.items():
            tools[tool] += tokens
            for name, paths in (uses := _uses(tool, act, subject, self.cwd)):
                commands[name] += tokens // len(uses)
                for path in paths:
                    files[path] += tokens // (len(uses) * len(paths))
        turns = {name: sum(self.costs[start:end]) for name, start, end in self._turns()}
        return Breakdown(
            parts=_ranked(parts, always=Part.UNEXPLAINED),
            overhead=_ranked(self._overhead_split(parts[Part.OVERHEAD])),
            by_tool=_ranked(tools),
            by_command=_ranked(commands),
            by_file=_ranked(files),
            by_turn=_ranked(turns),
        )

    def entries_behind(self, grouping: Grouping, name: str) -> list[tuple[Entry, int]]:
        """The entries of one share, each with its tokens, the largest first."""
        within = self.in_overhead if grouping is Grouping.PART else {}
        pairs = ((self.entries[at], within.get(at, self.costs[at])) for at in self._places(grouping, name))
        return sorted((pair for pair in pairs if pair[1]), key=lambda pair: -pair[1])

    def _overhead_split(self, whole: int) -> Counter[str]:
        split = Counter({Purpose.TOOLS.value: self.definitions})
        for entry, tokens in self.entries_behind(Grouping.PART, Part.OVERHEAD):
            split[entry.purpose.value] += tokens
        split[Purpose.OTHER.value] += whole - split.total()
        return split

    def _places(self, grouping: Grouping, name: str) -> Iterable[int]:
        if grouping is Grouping.TURN:
            return next((range(start, end) for turn, start, end in self._turns() if turn == name), ())
        if grouping is Grouping.PART and name in tuple(Purpose):
            return (
                index for index, each in enumerate(self.entries) if each.kind is BOILERPLATE and each.purpose == name
            )
        if grouping is Grouping.PART:
            return (index for index, entry in enumerate(self.entries) if _PART_OF[entry.kind] == name)
        ids = {
            call.call_id
            for call in self.entries
            if call.kind is CALL
            for program, paths in _uses(call.tool, call.act, call.subject, self.cwd)
            if name in (paths if grouping is Grouping.FILE else (program,))
        }
        return (index for index, entry in enumerate(self.entries) if entry.call_id in ids)

    def _turns(self) -> Iterator[tuple[str, int, int]]:
        """Each turn's name and its range. Turns are numbered through the whole session."""
        starts = [index for index, entry in enumerate(self.entries) if entry.kind is PROMPT and index >= self.kept]
        ends = [*starts, len(self.entries)]
        yield "from the compaction on" if self.kept else "before the first prompt", 0, ends[0]
        for number, (start, end) in enumerate(zip(starts, ends[1:], strict=True), self.first_turn + 1):
            yield f"{number}. {self.entries[start].subject}", start, end


def map_tokens(conversation: Conversation, calibration: Calibration, used: int) -> TokenMap:
    entries = conversation.effective_history()
    latest = conversation.compactions[-1] if conversation.compactions else None
    cut, kept = (latest.index, len(latest.history)) if latest else (0, 0)
    costs = calibration.sent(entries)
    for index, entry in enumerate(entries if conversation.cleared else ()):
        if entry.kind is not CALL and entry.call_id in conversation.cleared:
            costs[index] = min(costs[index], _CLEARED_TOKENS)
    first = next((sample for sample in calibration.readings if sample.start >= cut), None)
    opening = first.start - cut + kept if first else len(entries)
    # The overhead already counts the boilerplate that came before the first usage figure.
    within: dict[int, int] = {}
    for index, entry in enumerate(entries[:opening]):
        if entry.kind is BOILERPLATE:
            within[index], costs[index] = costs[index], 0
    overhead = calibration.meter.overhead
    # Past a few times the usual, it is no overhead: the file starts in the middle of a session.
    if first and 0 <= (measured := first.input - sum(costs[:opening])) <= _MOST_OVERHEAD * overhead:
        overhead = measured
    if (explained := sum(costs) + overhead) > used:
        costs, overhead = [cost * used // explained for cost in costs], overhead * used // explained
    earlier_prompts = sum([entry.kind is PROMPT for entry in conversation.entries[:cut]])
    definitions = conversation.tools_weight and calibration.meter.tokens_of(conversation.tools_weight)
    if (stated := definitions + sum(within.values())) > overhead:
        within = {index: tokens * overhead // stated for index, tokens in within.items()}
        definitions = definitions * overhead // stated
    return TokenMap(entries, costs, overhead, used, earlier_prompts, kept, conversation.cwd, within, definitions)


def _uses(tool: str, act: Act, subject: str, cwd: str) -> list[tuple[str, set[str]]]:
    """A call's tool, or each program that it runs; with the files that this reads or edits, relative to the project."""
    uses: list[tuple[str, Sequence[str]]] = [(tool, subject.split("\n") if act in (Act.READ, Act.EDIT) else ())]
    if act is Act.RUN:
        uses = [(f"$ {each.program}", each.files) for each in pipelines_of(subject)] or uses
    return [
        (name, {"/".join(parts_of(below(path, cwd))).removeprefix("./") for path in paths if path})
        for name, paths in uses
    ]


def _ranked(tokens: Mapping[str, int], always: str | None = None) -> tuple[Share, ...]:
    names = sorted((name for name in tokens if tokens[name] or name == always), key=lambda name: (-tokens[name], name))
    return tuple(Share(name=name, tokens=tokens[name]) for name in names[:_MOST_SHARES])


_MOST_POINTS = 240
_SMALLEST_JUMP = 2_000
_NAMES = {Kind.BOILERPLATE: "context that the agent added", Kind.IMAGE: "an image", Kind.REPLY: "a reply"}


class Point(Document):
    """The agent's token figure at one point of the session's life."""

    tokens: int
    compacted: bool
    """A compaction came after it."""
    cause: str | None = None
    """If the figure jumped here, the largest thing that came in since the point before."""


def timeline_of(conversation: Conversation, calibration: Calibration) -> tuple[Point, ...]:
    """At most a few hundred points, each the highest figure of its stretch."""
    samples = calibration.readings
    size = len(samples) // _MOST_POINTS + 1
    cuts = [compaction.index for compaction in conversation.compactions]
    points: list[Point] = []
    previous = None
    for first in range(0, len(samples), size):
        stretch = samples[first : first + size]
        end = samples[first + size].start if first + size < len(samples) else len(conversation.entries)
        highest, cause = max(stretch, key=attrgetter("total")), None
        if previous and highest.total - previous.total >= _SMALLEST_JUMP:
            cause = _cause(
                conversation.entries[previous.start : highest.end], previous.end - previous.start, calibration
            )
        points.append(
            Point(tokens=highest.total, compacted=any(stretch[0].start < cut <= end for cut in cuts), cause=cause)
        )
        previous = highest
    return tuple(points)


def _cause(entries: Sequence[Entry], counted: int, calibration: Calibration) -> str | None:
    """The first `counted` entries were in the figure before, and are there for their calls."""
    new = entries[counted:]
    if not new:
        return None
    costs = calibration.sent(new)
    largest = new[costs.index(max(costs))]
    calls = (entry for entry in entries if entry.kind is CALL and entry.call_id == largest.call_id)
    named = next(calls, largest)
    return _NAMES.get(named.kind) or clip(named.label, 100)
