"""A history as people read it: in turns, and with each call beside its result."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from ctxladder_core.base.documents import Large
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.conversation.calls import Edit, Output, Replacement, Todo, Write
from ctxladder_core.conversation.entry import CALL, PROMPT, REASONING, RESULT, SUMMARY, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.status.breakdown import TokenMap
from ctxladder_core.tokens.meter import Meter


class TranscriptItem(Struct, frozen=True, gc=False):
    """An entry; or a call, with its result."""

    entry: Entry
    tokens: int
    result: Entry | None = None

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (self.entry, self.result) if self.result else (self.entry,)


class Turn(Struct, frozen=True, gc=False):
    """A prompt and all up to the next, which is `items[start:end]`."""

    number: int
    """Its place among the session's prompts, from 1. Whatever opens with no prompt of its own has 0."""
    opening: Entry
    time: datetime | None
    start: int
    end: int
    tokens: int


class ItemText(Struct, frozen=True):
    """What an item says."""

    text: str
    edits: tuple[Replacement, ...] = ()
    todo: Todo | None = None
    output: Output | None = None


class Transcript(Large, frozen=True):
    conversation: Conversation
    items: Sequence[TranscriptItem]
    turns: Sequence[Turn]
    places: dict[int, int]
    """The index of each entry's item, by the entry's number."""
    body: Callable[[Entry], str]
    verbatim: bool = False
    """Calls and results are given as a model gets them, not decoded."""

    def turn_at(self, place: int) -> int:
        """The index of the turn that holds an item."""
        return bisect_right(self.turns, place, key=lambda turn: turn.start) - 1

    def entry(self, number: int) -> Entry | None:
        entries = self.items[self.places[number]].entries if number in self.places else ()
        return next((entry for entry in entries if entry.number == number), None)

    def place_like(self, other: "Transcript", place: int) -> int:
        """Where an item of another transcript is in this one or, failing that, the next that both have."""
        numbers = (other.items[index].entry.number for index in range(place, len(other.items)))
        return next((self.places[number] for number in numbers if number in self.places), len(self.items) - 1)

    def entries(self, start: int, end: int) -> list[Entry]:
        return [entry for item in self.items[start:end] for entry in item.entries]

    def passage(self, item: TranscriptItem) -> ItemText:
        """It reads the session, so it is for a worker to ask."""
        entry, result, text = item.entry, item.result, self.body(item.entry)
        if self.verbatim or entry.kind is not CALL:
            return ItemText(text, output=Output(self.body(result)) if result else None)
        edits: list[Replacement] = []
        todo = None
        for action in self.conversation.call(entry).actions:
            match action:
                case Edit(replacements):
                    edits += replacements
                case Write(path, content):
                    edits.append(Replacement(path, "", content))
                case Todo():
                    todo = action
        return ItemText(text, tuple(edits), todo, self.conversation.output(entry, result) if result else None)


def whole_transcript(conversation: Conversation, meter: Meter, token_map: TokenMap, progress: Progress) -> Transcript:
    """The session from its beginning, with what each compaction left where it happened.

    What is still in the window has the size that the breakdown gives it.
    """
    history = list(_with_compactions(conversation))
    in_use = {entry.number: cost for entry, cost in zip(token_map.entries, token_map.costs, strict=True)}
    costs = [
        in_use[entry.number] if entry.number in in_use else meter.cost(entry) for entry in reporting(history, progress)
    ]
    items, places = _items(history, costs, progress)
    numbers = {entry.number: turn for turn, entry in enumerate(_prompts(conversation), 1)}
    return Transcript(conversation, items, _turns(items, numbers, conversation), places, conversation.readable)


def carried_transcript(
    whole: Transcript, history: Sequence[Entry], meter: Meter, body: Callable[[Entry], str], progress: Progress
) -> Transcript:
    """What the next model gets. Its turns keep the numbers that they have in the session."""
    items, places = _items(history, meter.costs(history), progress)
    # A compaction keeps copies of prompts, and a prompt that came back from the store has no turn in the session.
    by_number = {turn.opening.number: turn.number for turn in whole.turns}
    by_text = {turn.opening.digest: turn.number for turn in whole.turns}
    prompts = (entry for entry in history if entry.kind is PROMPT)
    numbers = {entry.number: by_number.get(entry.number) or by_text.get(entry.digest, 0) for entry in prompts}
    return Transcript(whole.conversation, items, _turns(items, numbers, whole.conversation), places, body, True)


def _prompts(conversation: Conversation) -> list[Entry]:
    return [entry for entry in conversation.entries if entry.kind is PROMPT]


def _with_compactions(conversation: Conversation) -> Iterator[Entry]:
    """Of a compaction, its summary; and of the latest, also the copies of older entries that it kept."""
    start, own = 0, {entry.number for entry in conversation.entries} if conversation.compactions else set()
    for compaction in conversation.compactions:
        yield from conversation.entries[start : compaction.index]
        is_latest = compaction is conversation.compactions[-1]
        yield from (
            entry for entry in compaction.history if entry.number not in own and (is_latest or entry.kind is SUMMARY)
        )
        start = compaction.index
    yield from conversation.entries[start:]


def _items(
    history: Sequence[Entry], costs: Sequence[int], progress: Progress
) -> tuple[list[TranscriptItem], dict[int, int]]:
    items: list[TranscriptItem] = []
    places: dict[int, int] = {}
    waiting: dict[str, int] = {}
    for entry, tokens in zip(reporting(history, progress), costs, strict=True):
        if entry.kind is REASONING and not tokens and (entry.sealed or not entry.chars):
            continue  # It says nothing that can be read, and costs nothing.
        if entry.kind is RESULT and (place := waiting.pop(entry.call_id, None)) is not None:
            items[place] = TranscriptItem(items[place].entry, items[place].tokens + tokens, entry)
        else:
            place = len(items)
            items.append(TranscriptItem(entry, tokens))
            if entry.kind is CALL:
                waiting[entry.call_id] = place
        places.setdefault(entry.number, place)
    return items, places


def _turns(items: Sequence[TranscriptItem], numbers: dict[int, int], conversation: Conversation) -> list[Turn]:
    starts = [place for place, item in enumerate(items) if item.entry.kind is PROMPT and item.entry.number in numbers]
    if items and starts[:1] != [0]:
        starts.insert(0, 0)
    turns = []
    for start, end in zip(starts, [*starts[1:], len(items)], strict=False):
        opening, tokens = items[start].entry, sum([item.tokens for item in items[start:end]])
        number = numbers.get(opening.number, 0) if opening.kind is PROMPT else 0
        turns.append(Turn(number, opening, conversation.prompt_times.get(opening.number), start, end, tokens))
    return turns
