"""Finds the calls in a JavaScript script that calls `tools.NAME(…)`. Nothing is ever run: only literals are read."""

import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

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
