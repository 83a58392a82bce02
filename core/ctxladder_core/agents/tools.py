"""An agent's tools: what each call does, in the neutral terms of `conversation.calls`, and the way back."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import msgspec

from ctxladder_core.agents.toolkit.patches import PATCH_START, patched_files
from ctxladder_core.agents.toolkit.scripts import scripted_commands
from ctxladder_core.conversation.calls import Call, CallDecoder, EncodedCall, Output
from ctxladder_core.conversation.entry import Act

Arguments = dict[str, Any] | str
"""A call's input: an object, or a text such as a patch or a script."""

_LONGEST_SUBJECT = 300
_OTHER, _EDIT, _RUN = Act.OTHER, Act.EDIT, Act.RUN


class Tools:
    acts: ClassVar[Mapping[str, Act]] = {}
    """Each tool that the agent has, and what it does. Saved plans are bound to this, so a released row stays."""
    subject_keys: ClassVar[tuple[str, ...]] = (
        "cmd", "command", "file_path", "notebook_path", "pattern", "url", "query", "path", "description", "subject",
        "skill",
    )  # fmt: skip
    """The keys of an input that name what the call is about, best first."""
    known_everywhere: ClassVar[bool] = False
    """Whether the names mean the same in any agent's session. One as plain as `read` could be anyone's."""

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
