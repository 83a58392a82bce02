"""Reads an item into passages: its lines, the runs in which they can be read, and the names that tie it to the work.

It goes through the neutral calls, so no agent's wrappers or formats get past here.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec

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
from ctxladder_core.conversation.entry import LEDGER_TOOL, PROMPT, REPLY, Act, Entry
from ctxladder_core.shrink.careful.items import Item, Passage, Voice
from ctxladder_core.shrink.ladder import Draft
from ctxladder_core.shrink.stand_ins import GAP, ReadBody, is_error_line, last_error_lines, quotable

MOST_CHARS = 120_000
"""Of a longer text, only this much of its head and tail is looked at, and the last errors between them."""

_LOG_LINES = 2
_ERROR_LINES = 5
_LONGEST_LINE = 320
_LINE_PART = re.compile(r".{1,320}(?:\n|\Z)|.{40,320}(?:[.?!;] |。)|.{40,320} |.{1,320}")
"""A long line is parted after a sentence if it can be, or else after a word."""
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[()][0-9A-B]|[@-_=>]?)")
_ESCAPE = re.compile(r'\\[nt"\\]')
_ESCAPED = {"\\n": "\n", "\\t": "\t", '\\"': '"', "\\\\": "\\"}
_NUMBERED = re.compile(r" *(\d+)(?:[→\t]|$)")
_WORD = re.compile(r"[A-Za-z_][\w./-]{3,120}\w", re.ASCII)
_DECLARATION = re.compile(
    r"(?:def|class|func|fn|function|type|interface|struct|enum|trait) (?:\([^()\n]*\) )?(?![Tt]est)(\w{4,80})"
    r"(?= ?[({:<=\[]| struct| interface| extends)"
)
_MOST_DECLARED = 40
_MARKS = str.maketrans("", "", "0123456789{}[]()<>=;:_/\\|$&%@~^+\t")
_PLAIN = 0.9
"""The least share of a sentence that is not digits, brackets and operators."""
_DENSE_SCRIPT = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{4}")

_RECENT_ENTRIES = 400
_WORKING_FILES = 8
_RECENT_TEXTS = 30
_SAID_CHARS = 8000
_PROMPT_CHARS = 2000
"""Of a long prompt, only so much at each end is taken to ask for something. A paste names everything."""
_QUOTED = re.compile(r"`(\w{4,60})(?:\(\))?`")
_SHOWS_A_FILE = re.compile(r"(?:^|[;&\n] ?)(?:cat|nl|sed -n|head|tail|bat|git (?:diff|show)) (?!<<|>|.{0,500}--stat)")
_SET_UP = re.compile(r"(?:cd |(?:export )?\w+=)\S+\n")
"""A line that a command has before it gets to the point."""
_LONGEST_REFUSAL = 4000
_LONGEST_SUBJECT = 160


def lines_in(text: str) -> list[str]:
    """The lines of `text`, each with its end. Joined, they are the text again, unless it is very long."""
    if len(text) > MOST_CHARS:
        half = MOST_CHARS // 2
        errors = (f"{line}\n{GAP}" for line in last_error_lines(text[half:-half]))
        text = "\n".join([text[:half], GAP, *errors, text[-half:]])
    lines = [f"{line}\n" for line in text.strip("\n").split("\n")] if text.strip() else []
    if max(map(len, lines), default=0) <= _LONGEST_LINE:
        return lines
    return [part for line in lines for part in (_LINE_PART.findall(line) if len(line) > _LONGEST_LINE else (line,))]


def as_shown(output: str) -> str:
    """Output as a person would see it: no colour codes, no overwritten progress, and a quoted file in its lines."""
    if "\x1b" in output:
        output = _TERMINAL_CODE.sub("", output)
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    if "\\n" in output and len(output) <= 8 * MOST_CHARS:
        output = "\n".join(map(_unquoted, output.split("\n")))
    return output


def _unquoted(line: str) -> str:
    is_quoted_text = len(line) > 2 * _LONGEST_LINE and line.count("\\n") > 4 and '":' in line
    return _ESCAPE.sub(lambda escape: _ESCAPED[escape[0]], line) if is_quoted_text else line


def without_numbers(lines: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The lines of a numbered listing, with their indentation; and apart, their numbers. Else, the lines and ()."""
    if not any(map(_NUMBERED.match, lines[:4])):
        return lines, ()
    matches = list(map(_NUMBERED.match, lines))
    numbers = [match[1] if match else "" for match in matches]
    if numbers.count("") * 2 > len(lines):
        return lines, ()
    return [line[match.end() :] if match else line for line, match in zip(lines, matches, strict=True)], numbers


def paragraphs(lines: Sequence[str], least: int, most: int) -> Iterator[range]:
    """Runs of lines that end at a blank one once they have `least`, and that have about `most` at most."""
    start = 0
    for end in range(1, len(lines)):
        # What ends in a colon stays with what it introduces.
        is_break = lines[end - 1].isspace() and not lines[end].isspace() and not lines[end - 2].endswith(":\n")
        if (is_break and end - start >= least) or (end - start >= most and len(lines[end].strip()) > 3):
            yield range(start, end)
            start = end
    if lines:
        yield range(start, len(lines))


def log_runs(lines: Sequence[str]) -> Iterator[range]:
    """Short runs of a log. An error is one, with the indented lines that explain it; and so are the last two lines."""
    errors = list(map(is_error_line, lines))
    start = chars = 0
    for end in range(1, len(lines)):
        chars += len(lines[end - 1])
        if errors[start]:
            is_break = not (errors[end] or lines[end][0] in " \t")
        else:
            is_break = errors[end] or end == len(lines) - _LOG_LINES
        if is_break or end - start == (_ERROR_LINES if errors[start] else _LOG_LINES) or chars > _LONGEST_LINE:
            yield range(start, end)
            start, chars = end, 0
    if lines:
        yield range(start, len(lines))


def is_prose(text: str) -> bool:
    """Whether a text reads as sentences, and not as code, a table or a log."""
    if len(text.translate(_MARKS)) < _PLAIN * len(text):
        return False
    words = len(text.split())
    return (words >= 4 and len(text) < 12 * words) or _DENSE_SCRIPT.search(text) is not None


def declared_in(lines: Sequence[str]) -> list[str]:
    """The functions and types that code declares, tests aside."""
    return list(dict.fromkeys(_DECLARATION.findall("".join(lines))))[:_MOST_DECLARED]


def names_in(text: str) -> set[str]:
    """The words that are paths or compound identifiers."""
    return {
        word
        for word in set(_WORD.findall(text))
        if "_" in word or "." in word or "/" in word or not (word[1:].islower() or word.isupper())
    }


class Focus:
    def __init__(self, history: Sequence[Entry], read: ReadBody) -> None:
        prompt = "".join(read(entry) for entry in last_turn(history)[:1] if entry.kind is PROMPT)
        prompt = f"{prompt[:_PROMPT_CHARS]}\n{prompt[_PROMPT_CHARS:][-_PROMPT_CHARS:]}"
        named = names_in(prompt) | set(_QUOTED.findall(prompt))
        files = changed_files(history[-_RECENT_ENTRIES:])[:_WORKING_FILES]
        recent = history[-_RECENT_ENTRIES:]
        said = [entry for entry in recent if entry.kind is REPLY or entry.act in (Act.PLAN, Act.TASK)][-_RECENT_TEXTS:]
        self.spoken_of = {name for entry in said for name in names_in(read(entry)[:_SAID_CHARS])}
        """The names in the agent's latest replies and plans."""
        self._named = _any_of(named)
        self._named_files = _any_of(_files(named))
        self._edited = _any_of({path.rpartition("/")[2] for path in (*files, *_files(self.spoken_of))})

    def is_named_in(self, text: str) -> bool:
        """Whether a text has a name that the latest prompt has too."""
        return self._named(text)

    def names_file_of(self, call: Entry) -> bool:
        """Whether the latest prompt names a file that a call is about."""
        return self._named_files(call.subject)

    def is_being_edited(self, call: Entry) -> bool:
        return self._edited(call.subject)


def _files(names: Collection[str]) -> set[str]:
    return {name for name in names if "." in name.rpartition("/")[2]}


def _any_of(names: Collection[str]) -> Callable[[str], bool]:
    """Tells whether a text has one of the names. A plain search rules out nearly every text, and quickly."""
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, sorted(names)))})(?!\w)")
    return lambda text: any(name in text for name in names) and pattern.search(text) is not None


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
        if entry.tool != LEDGER_TOOL:
            said = [passage for action in actions for passage in self._described(item.first, action)]
            yield from said or [self._unknown(item.first, actions)]
        result = self._draft.source[item.result]
        output = self._output(entry, result)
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
        yield Passage(item.result, voice, lines, _outcome(output, result), numbers=numbers, declared=declared_in(lines))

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
                    new, old = lines_in(each.new), lines_in(each.old)
                    yield Passage(place, Voice.WRITTEN, new, "edited", each.path, replaced=list({*old} - {*new}))
            case Delegate(task) if task:
                first, *rest = lines_in(task) or [""]
                yield Passage(place, Voice.INPUT, rest, "asked a subagent:", first.rstrip())
            case Todo() | TodoChange():
                # The hand-over note has the list as it stands.
                yield Passage(place, Voice.INPUT, (), "updated the to-do list")

    def _unknown(self, place: int, actions: tuple[Operation, ...]) -> Passage:
        """A call that only its own input can describe."""
        call = self._draft.source[place]
        text = quotable(call, self._draft.read)
        subject = call.subject if len(call.subject) <= _LONGEST_SUBJECT and "\n" not in call.subject else ""
        values = [text] if call.freeform else _strings(msgspec.json.decode(text))
        lines = lines_in("\n".join(value for value in values if value != subject))
        is_speech = any(isinstance(action, Ask) for action in actions)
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
            case Shell(command) if _SHOWS_A_FILE.search(command):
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


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)
