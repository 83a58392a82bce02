"""An agent's tools: what each call does, in the neutral terms of `conversation.calls`, and the way back.

A model wrote the input of a call, so it may hold anything. It may be code: a patch of `apply_patch`, or a script that
calls `tools.NAME(…)`. Nothing is ever run, and only literals are read.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from ctxladder_core.agents import TOOLS_KNOWN_EVERYWHERE, agent_class
from ctxladder_core.conversation.calls import (
    Call,
    CallDecoder,
    Edit,
    EncodedCall,
    Operation,
    Output,
    Replacement,
    Task,
    TaskState,
    Todo,
    Write,
)
from ctxladder_core.conversation.entry import Act
from ctxladder_core.records.decoding import compact_json

Arguments = dict[str, Any] | str
"""A call's input: an object, or a text such as a patch or a script."""

FREEFORM_KEY = "input"
"""Where a call's input has to be an object, a plain text goes in one under this key."""

_LONGEST_SUBJECT = 300
_OTHER, _EDIT, _RUN = Act.OTHER, Act.EDIT, Act.RUN


class Tools:
    acts: ClassVar[Mapping[str, Act]] = {}
    """Each tool that the agent has, and what it does. Saved plans are bound to this, so a released row stays."""
    flags_failures: ClassVar[bool] = False
    """See `CallDecoder`."""
    subject_keys: ClassVar[tuple[str, ...]] = (
        "cmd", "command", "file_path", "notebook_path", "pattern", "url", "query", "path", "description", "subject",
        "skill",
    )  # fmt: skip
    """The keys of an input that name what the call is about, best first."""

    def decode(self, tool: str, arguments: Arguments) -> Call:
        """What a call of one of the tools in `acts` does. The arguments are untrusted."""
        return Call()

    def unwrap(self, tool: str, output: str) -> Output:
        """A result of one of the tools in `acts`, without what the agent wraps around it."""
        return Output(output)

    def offered(self, model: str | None) -> frozenset[str]:
        """The tools that the agent offers to this model."""
        return frozenset(self.acts)

    def encode(self, call: Call, model: str | None) -> EncodedCall | None:
        """An exact call, as one of the tools that are offered to `model`; or None if none does just the same."""
        return None


class Toolbox(CallDecoder):
    """The tools that can stand in one agent's sessions. Where two share a name, the first is meant."""

    def __init__(self, tools: Sequence[Tools]) -> None:
        self._owners = {name: each for each in reversed(tools) for name in each.acts}
        self._rules = {name: (each.acts[name], each.subject_keys) for name, each in self._owners.items()}
        self._unknown = _OTHER, tools[0].subject_keys
        self.flags_failures = tools[0].flags_failures

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self._owners)

    def call(self, tool: str, text: str) -> Call:
        owner, arguments = self._owners.get(tool), parse_arguments(text)
        return owner.decode(tool, text if arguments is None else arguments) if owner else Call()

    def output(self, tool: str, text: str) -> Output:
        owner = self._owners.get(tool)
        return owner.unwrap(tool, text) if owner else Output(text)

    def describe(self, tool: str, arguments: Any) -> tuple[Act, str]:
        """A call's act and its subject. Unlike `call`, this is quick enough for every call of a large session."""
        act, keys = self._rules.get(tool, self._unknown)
        if type(arguments) is dict:
            for key in keys:
                if subject := arguments.get(key):
                    break
            if type(subject) is list:
                subject = " ".join(map(str, subject))
            if type(subject) is not str:
                subject = arguments.get("input")
                return self.describe(tool, subject) if type(subject) is str else (act, "")
            if act not in (_EDIT, _RUN) or PATCH_START not in subject:
                return act, _bounded(subject)
            arguments = subject
        if type(arguments) is not str:
            return act, ""
        if act in (_EDIT, _RUN) and (files := patched_files(arguments)):
            return _EDIT, "\n".join(map(_bounded, files))
        if commands := scripted_commands(arguments):
            return act, _bounded(" ; ".join(commands))
        return (_OTHER if act is _EDIT else act), _bounded(arguments)


def _bounded(subject: str) -> str:
    """Subjects are compared, so a long one ends in a checksum of the whole."""
    if len(subject) <= _LONGEST_SUBJECT:
        return subject
    return f"{subject[:_LONGEST_SUBJECT]}…{zlib.crc32(subject.encode()):08x}"


_decode = msgspec.json.Decoder().decode


def parse_arguments(text: str) -> dict[str, Any] | None:
    """Decode a call's input if it is a JSON object."""
    try:
        arguments = _decode(text)
    except (ValueError, RecursionError):
        return None
    return arguments if type(arguments) is dict else None


_STATES = {state.value: state for state in TaskState} | {"deleted": TaskState.CANCELLED}


def text_at(fields: Mapping[str, Any], key: str) -> str:
    return value if isinstance(value := fields.get(key), str) else ""


def count_at(fields: Mapping[str, Any], key: str) -> int | None:
    """A whole number above zero."""
    return value if type(value := fields.get(key)) is int and value > 0 else None


def objects_at(fields: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    items = fields.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def has_only(fields: Mapping[str, Any], *keys: str) -> bool:
    """Whether no other key asks for anything."""
    return all(key in keys or not value for key, value in fields.items())


def task_state(fields: Mapping[str, Any]) -> TaskState | None:
    return _STATES.get(text_at(fields, "status"))


def todo_call(items: Iterable[Mapping[str, Any]], text_key: str, exact: bool = True) -> Call:
    """A call that states a whole to-do list, of items that each have a `status`."""
    tasks = (Task(text_at(item, text_key), task_state(item) or TaskState.PENDING) for item in items)
    return Call((Todo(tuple(task for task in tasks if task.text)),), exact)


def edit_call(path: str, edits: Sequence[Mapping[str, Any]], old_key: str, new_key: str) -> Call:
    """A call that replaces texts in one file."""
    replacements = tuple(
        Replacement(path, old, new, edit.get("replace_all") is True)
        for edit in edits
        if isinstance(old := edit.get(old_key), str) and isinstance(new := edit.get(new_key), str)
    )
    exact = len(replacements) == len(edits) and all(each.old for each in replacements)
    return Call((Edit(replacements),), exact) if replacements else Call()


def json_call(tool: str, **fields: object) -> EncodedCall:
    """A call whose input is an object of those `fields` that are not None."""
    return EncodedCall(tool, compact_json({key: value for key, value in fields.items() if value is not None}))


@cache
def toolbox_of(name: str) -> Toolbox:
    """An agent's own tools, and then those that an export or a list of messages may bring into its sessions."""
    return Toolbox([agent_class(each).tools for each in (name, *TOOLS_KNOWN_EVERYWHERE)])


PATCH_START = "*** Begin Patch"
PATCH_END = "*** End Patch"

_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.*)\n", re.MULTILINE)
_HUNK = re.compile(r"^@@(.*)\n", re.MULTILINE)
# A patch may be inside a JavaScript string, where a line ends in a backslash and an n.
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\r\\\"]*(?:\\(?!n)[^\n\r\\\"]*)*)")


def patched_files(text: str) -> list[str]:
    """The files that a patch names, wherever in the text it stands."""
    return list(dict.fromkeys(_PATCHED_FILE.findall(text)))


def read_patch(text: str) -> Call:
    """What a patch does. No action stands for a deletion, a move, or a hunk's anchor, so they make it inexact."""
    before, _, rest = text.partition(f"{PATCH_START}\n")
    body, end, after = rest.partition(f"\n{PATCH_END}")
    preamble, *files = _FILE.split(f"{body}\n")
    parts = [_read_file(*files[at : at + 3]) for at in range(0, len(files), 3)]
    exact = bool(end and parts) and not (before + preamble + after).strip() and all(part.exact for part in parts)
    return Call(tuple(action for part in parts for action in part.actions), exact)


def _read_file(verb: str, path: str, body: str) -> Call:
    path = path.strip()
    if verb == "Add":
        lines = _lines(body)
        content = "".join(f"{line[1:]}\n" for line in lines if line.startswith("+"))
        return Call((Write(path, content),), all(line.startswith("+") for line in lines))
    pieces = _HUNK.split(body)
    hunks = [_lines(hunk) for hunk in pieces[::2] if hunk]
    replacements = [Replacement(path, _side(hunk, "-"), _side(hunk, "+")) for hunk in hunks]
    changes = tuple(each for each in replacements if each.old != each.new)
    anchored = any(anchor.strip() for anchor in pieces[1::2]) or len(changes) < len(replacements)
    plain = all(line[:1] in " +-" for hunk in hunks for line in hunk)
    exact = bool(changes) and plain and not anchored and all(each.old for each in changes)
    return Call((Edit(changes),) if changes else (), exact)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _side(hunk: list[str], sign: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk if line[:1] in ("", " ", sign))


def write_patch(actions: Sequence[Operation]) -> str | None:
    """One patch that does what the actions do; or None, since a patch only changes whole lines, each in one place."""
    lines = []
    for action in actions:
        if isinstance(action, Write) and "\n" not in action.path and action.content[-1:] in ("", "\n"):
            lines += [f"*** Add File: {action.path}", *(f"+{line}" for line in _lines(action.content))]
        elif isinstance(action, Edit) and all(map(_is_hunk, action.replacements)):
            path = None
            for each in action.replacements:
                if each.path != path:
                    lines.append(f"*** Update File: {(path := each.path)}")
                lines += ["@@", *_hunk(each)]
        else:
            return None
    return "\n".join([PATCH_START, *lines, PATCH_END]) if lines else None


def _is_hunk(change: Replacement) -> bool:
    """We do not have the file, so only a text's shape shows that it is made of lines, and not part of one."""
    old, new = change.old, change.new
    of_lines = "\n" in old or old.startswith(("  ", "\t"))
    ends_alike = old.endswith("\n") == new.endswith("\n") or (not new and old.endswith("\n"))
    return of_lines and ends_alike and old != new and not change.everywhere and "\n" not in change.path


def _hunk(change: Replacement) -> Iterator[str]:
    old, new = _lines(change.old), _lines(change.new)
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            yield from (f" {line}" for line in old[old_start:old_end])
        else:
            yield from (f"-{line}" for line in old[old_start:old_end])
            yield from (f"+{line}" for line in new[new_start:new_end])


_SCRIPTED_COMMAND = re.compile(r"""\bcmd"?\s*:\s*(?:"((?:[^"\\]++|\\.)*+)"|`([^`]*)`|'([^']*)')""")
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|`(?:[^`\\]++|\\.)*+`?|[\w$]+|\S)""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|.)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_COMPUTED = re.compile(r"(?<!\\)(?:\\\\)*(?:\$\{|\\u\{)")
_CONSTANTS = {"true": True, "false": False, "null": None}
_PRINTING = frozenset([*"().,;2", "await", "text", "image", "JSON", "stringify", "null", "output", "image_url"])
_PRINTED_EXIT_CODE = re.compile(r"`(?:\\n)?exit\w*[=: ]+\$\{\w+\.exit_code\}`")


def scripted_commands(text: str) -> list[str]:
    """The shell commands as they are spelt. Unlike `read_script`, this is quick enough for every call."""
    commands = ("".join(quoted) for quoted in _SCRIPTED_COMMAND.findall(text))
    return [command.replace('\\"', '"').replace("\\\\", "\\") for command in commands]


class Script(Struct, frozen=True):
    calls: list[tuple[str, Any]]
    """Each tool and its input, where that is a literal."""
    plain: bool
    """It does nothing but make these calls and print their results."""


def read_script(text: str) -> Script:
    return _Parser(text).script()


class _NotLiteralError(ValueError):
    pass


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = [token for token in reversed(_TOKEN.findall(text)) if token]
        """What is left to read, the next token last."""
        self._literals: dict[str, Any] = {}
        self._names: set[str] = set()

    def script(self) -> Script:
        calls, plain = [], True
        while self._tokens:
            token = self._tokens.pop()
            try:
                if token in ("const", "let", "var"):
                    self._declaration()
                elif token == "tools" and self._accept("."):
                    calls.append(self._call())
                elif not (token in _PRINTING or token in self._names or _PRINTED_EXIT_CODE.fullmatch(token)):
                    plain = False
            except (ValueError, RecursionError):
                plain = False
        return Script(calls, plain)

    def _declaration(self) -> None:
        name = self._next()
        self._expect("=")
        self._names.add(name)
        self._literals.pop(name, None)
        if not self._accept("await"):
            value = self._value()
            self._expect(";")
            self._literals[name] = value

    def _call(self) -> tuple[str, Any]:
        tool = self._next()
        self._expect("(")
        value = self._value()
        self._expect(")")
        return tool, value

    def _value(self) -> Any:
        if self._accept("{"):
            return dict(self._field() for _ in iter(lambda: self._closes("}"), True))
        if self._accept("["):
            return [self._value() for _ in iter(lambda: self._closes("]"), True)]
        token = self._next()
        if token[0] in "\"'`":
            return _unquoted(token)
        for known in (_CONSTANTS, self._literals):
            with suppress(KeyError):
                return known[token]
        if not token.isdigit():
            self._tokens.append(token)  # It may start a call.
        return int(token)

    def _field(self) -> tuple[str, Any]:
        key = self._next()
        if not self._accept(":"):
            self._tokens.append(key)
        return key.strip("\"'"), self._value()

    def _closes(self, bracket: str) -> bool:
        self._accept(",")
        return self._accept(bracket)

    def _next(self) -> str:
        if not self._tokens:
            raise _NotLiteralError
        return self._tokens.pop()

    def _accept(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise _NotLiteralError


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[-1] != token[0] or any("u" in at or token[0] == "`" for at in _COMPUTED.findall(token)):
        raise _NotLiteralError
    text = _ESCAPE.sub(_unescaped, token[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    if code := escape[1] or escape[2]:
        return chr(int(code, 16))
    character = escape[0][1]
    return _ESCAPES.get(character, character)
