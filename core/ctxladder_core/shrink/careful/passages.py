"""Reads an item into passages, each with whose words it is; and finds what the work is about just now.

It goes through the neutral calls, so no agent's wrappers or formats get past here.
"""

import re
from collections.abc import Iterator, Sequence

import msgspec

from ctxladder_core.base.paths import name_of
from ctxladder_core.conversation.activity import changed_files, last_turn
from ctxladder_core.conversation.calls import (
    Ask,
    Delegate,
    Edit,
    Operation,
    Output,
    Read,
    Search,
    Shell,
    Todo,
    TodoChange,
    Write,
)
from ctxladder_core.conversation.commands import SHOWS_A_FILE
from ctxladder_core.conversation.entry import LEDGER_TOOL, PROMPT, REPLY, Act, Entry
from ctxladder_core.shrink.careful.items import Item, Passage, Voice
from ctxladder_core.shrink.careful.runs import as_shown, lines_in, names_in, without_numbers
from ctxladder_core.shrink.ladder import Draft
from ctxladder_core.shrink.stand_ins import ReadBody, quotable

_RECENT_ENTRIES = 400
_RECENT_TEXTS = 30
_SAID_CHARS = 8000
_SET_UP = re.compile(r"(?:cd |(?:export )?\w+=)\S+\n")
"""A line that a command has before it gets to the point."""
_LONGEST_REFUSAL = 4000
_LONGEST_SUBJECT = 160


class Focus:
    """What the work is about just now."""

    def __init__(self, history: Sequence[Entry], read: ReadBody) -> None:
        recent = history[-_RECENT_ENTRIES:]
        said = [entry for entry in recent if entry.kind is REPLY or entry.act in (Act.PLAN, Act.TASK)][-_RECENT_TEXTS:]
        said += [entry for entry in last_turn(history)[:1] if entry.kind is PROMPT]
        self.spoken_of = {name for entry in said for name in names_in(read(entry)[:_SAID_CHARS])}
        """The names in the latest prompt, and in the agent's latest replies and plans."""
        self._files = {name_of(path) for path in (*changed_files(recent), *self.spoken_of)}

    def is_in_hand(self, call: Entry) -> bool:
        """Whether it is about a file that is being edited or spoken of."""
        return any(name_of(name) in self._files for name in names_in(call.subject))


class Passages:
    """The passages of each item. An item is read when it is first asked for, and once."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._known: dict[int, tuple[Passage, ...]] = {}
        self._speaking_tools: dict[str, bool] = {}

    def of(self, item: Item) -> tuple[Passage, ...]:
        if item.first not in self._known:
            self._draft.report_progress()
            self._known[item.first] = tuple(self._read(item))
        return self._known[item.first]

    def is_dialogue(self, call: Entry, result: Entry) -> bool:
        """Whether an exchange holds a subagent's conclusion, a proposed plan or the person's words. It reads little."""
        if result.failed and result.chars <= _LONGEST_REFUSAL and self._output(call, result).declined:
            return True
        if call.act not in (Act.OTHER, Act.PLAN) or call.stands_for:
            return False
        if call.tool not in self._speaking_tools:
            self._speaking_tools[call.tool] = any(isinstance(each, Ask | Delegate) for each in self._actions(call))
        return self._speaking_tools[call.tool]

    def _read(self, item: Item) -> Iterator[Passage]:
        entry = self._draft.source[item.first]
        if item.result is None:
            voice = {PROMPT: Voice.PERSON, REPLY: Voice.AGENT}.get(entry.kind, Voice.REPORT)
            yield Passage(item.first, voice, lines_in(as_shown(quotable(entry, self._draft.read))))
            return
        actions = self._actions(entry)
        result = self._draft.source[item.result]
        output = self._output(entry, result)
        if entry.tool != LEDGER_TOOL:
            said = [passage for action in actions for passage in self._described(item.first, action)]
            yield from said or [self._unknown(item.first, actions, output)]
        lines: Sequence[str] = lines_in(as_shown(output.text))
        numbers: Sequence[str] = ()
        voice = _voice_of(entry, actions, output, result.failed)
        if voice is Voice.VIEWED:
            lines, numbers = without_numbers(lines)
        if (
            actions
            and not result.failed
            and all(isinstance(each, Edit | Write | Todo | TodoChange) for each in actions)
        ):
            # Such a result only confirms the call, unless it shows the code around an edit.
            lines, numbers = (lines[1:], numbers[1:]) if numbers else ((), ())
        yield Passage(item.result, voice, lines, _outcome(output, result), numbers=numbers)

    def _actions(self, call: Entry) -> tuple[Operation, ...]:
        return () if call.stands_for else self._draft.decoder.call(call.tool, self._draft.read(call)).actions

    def _output(self, call: Entry, result: Entry) -> Output:
        return self._draft.decoder.output(call.tool, quotable(result, self._draft.read))

    def _described(self, place: int, action: Operation) -> Iterator[Passage]:
        match action:
            case Shell(command, workdir):
                command = command.strip().removeprefix(f"cd {self._draft.cwd} && ")
                lines = lines_in(command)
                point = next((at for at, line in enumerate(lines[:4], 1) if not _SET_UP.fullmatch(line)), 1)
                verb = f"in {workdir}, ran" if workdir not in ("", self._draft.cwd) else "ran"
                yield Passage(place, Voice.INPUT, lines[point:], verb, "".join(lines[:point]).rstrip("\n"))
            case Read(path):
                yield Passage(place, Voice.INPUT, (), "read", path)
            case Search(pattern, path, glob):
                subject = " in ".join(filter(None, (pattern, glob, path)))
                yield Passage(place, Voice.INPUT, (), "searched for", subject)
            case Write(path, content):
                yield Passage(place, Voice.WRITTEN, lines_in(content), "wrote", path)
            case Edit(replacements):
                for each in replacements:
                    yield Passage(place, Voice.WRITTEN, lines_in(each.new), "edited", each.path)
            case Delegate(task) if task:
                first, *rest = lines_in(task) or [""]
                yield Passage(place, Voice.INPUT, rest, "asked a subagent:", first.rstrip())
            case Todo() | TodoChange():
                # The hand-over note has the list as it stands.
                yield Passage(place, Voice.INPUT, (), "updated the to-do list")

    def _unknown(self, place: int, actions: tuple[Operation, ...], output: Output) -> Passage:
        """A call that only its own input can describe."""
        call = self._draft.source[place]
        text = quotable(call, self._draft.read)
        subject = call.subject if len(call.subject) <= _LONGEST_SUBJECT and "\n" not in call.subject else ""
        is_speech = any(isinstance(action, Ask) for action in actions)
        values = [text] if call.freeform else _strings(msgspec.json.decode(text), output.text if is_speech else None)
        lines = lines_in("\n".join(value for value in values if value != subject))
        voice = Voice.AGENT if is_speech else Voice.WRITTEN if call.act is Act.EDIT else Voice.INPUT
        return Passage(place, voice, lines, call.tool, subject)


def _voice_of(call: Entry, actions: tuple[Operation, ...], output: Output, failed: bool) -> Voice:
    if call.tool == LEDGER_TOOL:
        return Voice.LOG
    if output.declined:
        return Voice.PERSON
    for action in () if failed else actions:
        match action:
            case Ask():
                return Voice.PERSON
            case Delegate():
                return Voice.REPORT
            case Shell(command) if SHOWS_A_FILE.search(command):
                return Voice.VIEWED
            case Read() | Edit() | Write():
                return Voice.VIEWED
    return Voice.OUTPUT


def _outcome(output: Output, result: Entry) -> str:
    if result.number < 0:
        return "outcome unknown"  # Mending made this result up.
    if output.declined:
        return "refused by the person"
    if output.exit_code:
        return f"FAILED, exit code {output.exit_code}"
    return "FAILED" if result.failed else "went on in the background" if output.running else ""


def _strings(value: object, answer: str | None) -> Iterator[str]:
    """Of the options of a question, only those that its `answer` names."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict) and answer and isinstance(label := value.get("label"), str) and label not in answer:
        return
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child, answer)
