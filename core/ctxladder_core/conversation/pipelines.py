"""The pipelines of a shell command: which program each one runs, and which files it prints."""

import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise
from typing import NamedTuple

from ctxladder_core.base.paths import name_of
from ctxladder_core.conversation.commands import unwrapped

_TOKEN = re.compile(
    r"""(?P<output>(?<![\d>])1?>{1,2}(?!&) ?[^\s;&|]*+)|(?P<other>\d?[<>]++&? ?[^\s;&|]*+|(?<!\S)#.*+|\\\n)|"""
    r"""(?P<end>[;&\n()]|\|\|)|(?P<pipe>\|)|"""
    r"""(?:'[^']*+'?|"(?:[^"\\]++|\\.)*+"?|\$\([^()]*+\)?|\\.|[^\s;&|()<>'"])++"""
)
_WRAPPER = re.compile(
    r"\w++=.*+|env|time|timeout|-[a-zA-Z]|\d++[smh]?|sudo|if|then|else|do|while|until|!|\{", re.DOTALL
)
_NAME = re.compile(r"[\w.+\[}][\w.+\[:@ -]*+")
_CLIPPED = re.compile(r"(?<!\S)\S*…[0-9a-f]{8}$")
"""The last word of a long command, of which an entry's subject has only the start."""
_JAVASCRIPT = re.compile(r"\bawait tools\.")
_PREPARES = frozenset({
    "cd", "Set-Location", "pushd", "popd", "echo", "printf", "export", "set", "source", ".", "mkdir", "sleep", "for",
    "done", "fi", "true", "exit", "test", "[", "[[", "}",
})  # fmt: skip
_VERBS = {"gh": 2} | dict.fromkeys((
    "git", "go", "cargo", "npm", "pnpm", "yarn", "bun", "npx", "uv", "docker", "kubectl", "make", "just", "mise",
    "dotnet",
), 1)  # fmt: skip
"""The programs whose next words are part of the name, and how many."""
_VERB = re.compile(r"[a-z][\w:-]{0,30}")
_VIEWERS = frozenset({
    "cat", "nl", "head", "tail", "bat", "less", "diff", "git diff", "git show", "git blame", "Get-Content",
})  # fmt: skip
_FILTERS = frozenset({"sed", "awk", "grep", "egrep", "rg", "jq"})
"""Their first argument is a pattern or a script."""
_NO_OPERAND = re.compile(r"-.*+|\+?\d++|\*.*+", re.DOTALL)
_FILE = re.compile(
    r"(?:(?![A-Za-z]:[/\\])[\w/~^.-]++:)?(?!.*\.\.[^/\\])((?:[A-Za-z]:)?[^*\n:…|]*(?:\.[A-Za-z]\w{0,9}|file|LICENSE|README))"
)
"""A name with an extension, perhaps after a revision."""


class Pipeline(NamedTuple):
    program: str
    """Its first, as in `git diff` or `pytest`."""
    files: tuple[str, ...]


def pipelines_of(command: str) -> list[Pipeline]:
    """Without those that only prepare the others, unless there are no others. Of a script in another language, none."""
    found = [
        Pipeline(program, _files(program, words) if prints else ())
        for words, prints in _heads(_CLIPPED.sub("", command))
        if _NAME.fullmatch(program := _program(words))
    ]
    return [] if _JAVASCRIPT.search(command) else [each for each in found if each.program not in _PREPARES] or found[:1]


def _heads(command: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each pipeline's first step that does any work, and whether its output goes to the terminal."""
    steps: list[list[str]] = [[]]
    prints = True
    tokens = [(token.lastgroup, token[0]) for token in _TOKEN.finditer(unwrapped(command))]
    for kind, text in (*tokens, ("end", "")):
        prints &= kind != "output"
        if kind is None:
            steps[-1].append(text.strip("'\""))
        elif kind == "pipe":
            steps.append([])
        elif kind == "end":
            bare = list(filter(None, (list(dropwhile(_WRAPPER.fullmatch, step)) for step in steps)))
            if bare:
                yield next((step for step in bare if step[0] not in _PREPARES), bare[0]), prints
            steps, prints = [[]], True


def _program(words: list[str]) -> str:
    name, rest = name_of(words[0]).removesuffix(".exe")[:40], words[1:]
    if name.startswith("python") and rest[:1] == ["-m"] and rest[1:]:
        return rest[1][:40]
    plain = [word for before, word in pairwise(words) if before != "-C" and not word.startswith("-")]
    verbs = plain[: _VERBS.get(name, 0) + (name in _VERBS and plain[:1] == ["run"])]
    return " ".join([name, *filter(_VERB.fullmatch, verbs)])


def _files(program: str, words: list[str]) -> tuple[str, ...]:
    if program not in _VIEWERS | _FILTERS or "--stat" in words or (program == "sed" and "-i" in words):
        return ()
    operands = [
        word
        for before, word in pairwise(words)
        if not (_NO_OPERAND.fullmatch(word) or (program == "rg" and before in ("-t", "-g")))
    ]
    operands = operands[program in _FILTERS :]
    return tuple(dict.fromkeys(match[1] for word in operands if (match := _FILE.fullmatch(word))))
