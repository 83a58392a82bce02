"""Finds the product's regular expressions, and texts on which one takes more than linear time.

The engine counts no steps, so the measure is how this thread's processor time grows with the text.
"""

import ast
import importlib
import pkgutil
import random
import re
import signal
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from re import _compiler, _parser
from typing import NamedTuple

import msgspec

_ANCHORED = {"match", "fullmatch"}
_METHODS = {*_ANCHORED, "search", "sub", "subn", "split", "findall", "finditer"}
_REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)
_CHARACTERS = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.ANY, _parser.IN)
_LOOKS_LIKE_A_PATTERN = re.compile(r"\\[dswSb]|\(\?|[\]).][*+{]")
_HANG_SECONDS = 10


class Use(NamedTuple):
    place: str
    pattern: re.Pattern
    method: str
    """`match`, `fullmatch`, or `finditer` for every way of searching."""


def uses_in(*packages):
    """Every pattern that a module or its classes hold, in a table or not, and every one that is written in a call.

    One whose name is only ever matched is tried so. Of all others, the worst is assumed: that they are searched for.
    """
    modules = [module for package in packages for module in _modules(package)]
    trees = {module: ast.parse(Path(module.__file__).read_text("utf-8")) for module in modules}
    uses = {}
    for module, tree in trees.items():
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for place, value, methods in (*_named(module, tree, parents), *_inline(module, tree, parents)):
            for pattern in _patterns(value, is_sure=bool(methods & _METHODS)):
                for method in {method if method in _ANCHORED else "finditer" for method in methods}:
                    name = f"{module.__name__.partition('.')[2]}.{place}"
                    uses.setdefault((pattern, method), Use(name, pattern, method))
    return list(uses.values())


def _modules(package):
    names = [each.name for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    return [importlib.import_module(name) for name in names if not name.endswith("__main__")]


def _named(module, tree, parents):
    methods = defaultdict(set)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            methods[node.id].add(_method(node, parents))
    classes = [(vars(module)[node.name], node.body) for node in tree.body if isinstance(node, ast.ClassDef)]
    for holder, body in [(module, tree.body), *classes]:
        statements = [node for node in body if isinstance(node, ast.Assign | ast.AnnAssign) and node.value]
        for node in (node for statement in statements for node in ast.walk(statement)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in vars(holder):
                yield node.id, vars(holder)[node.id], (methods[node.id] or {"unknown"}) - {"part"}


def _inline(module, tree, parents):
    for node in ast.walk(tree):
        is_listed = isinstance(node, ast.keyword) and node.arg == "patterns"
        if is_listed or (_calls_re(node) and not _is_named(node, parents)):
            source = node.value if is_listed else node.args[0]
            with suppress(NameError):  # It is built from arguments: from a table, or from escaped words.
                value = eval(ast.unparse(source), dict(vars(module)))
                yield ast.unparse(source)[:30], value, {"search" if is_listed else _method(source, parents)}


def _is_named(call, parents):
    is_assigned = _compiles(call) and isinstance(parents[call], ast.Assign)
    return is_assigned and isinstance(parents[parents[call]], ast.Module | ast.ClassDef)


def _calls_re(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func) in {f"re.{name}" for name in (*_METHODS, "compile")}


def _compiles(call):
    return call.func.attr == "compile"


def _method(node, parents):
    """What is done with the pattern that this expression gives."""
    parent = parents[node]
    if isinstance(parent, ast.FormattedValue) or getattr(parent, "attr", "") == "pattern":
        return "part"
    if _calls_re(parent) and parent.args[0] is node:
        return _method(parent, parents) if _compiles(parent) else parent.func.attr
    if isinstance(parent, ast.Attribute) and parent.attr in _METHODS:
        return parent.attr
    return "search" if _calls_re(node) else "unknown"


def _patterns(value, is_sure, holders=()):
    if id(value) in holders:
        return
    holders = (*holders, id(value))
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, str | bytes):
        if is_sure or _LOOKS_LIKE_A_PATTERN.search(value if isinstance(value, str) else value.decode("latin-1")):
            with suppress(re.error):
                yield re.compile(value)
    elif isinstance(value, dict | tuple | list | set | frozenset):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _patterns(each, is_sure, holders)
    elif isinstance(value, msgspec.Struct):
        yield from _patterns(msgspec.structs.astuple(value), is_sure, holders)


class Pumped(NamedTuple):
    """A text that grows in the middle."""

    before: str
    repeated: str
    after: str

    def text(self, length):
        return self.before + self.repeated * (length // len(self.repeated) + 1) + self.after


class _Sampler:
    """Draws texts that lead into each repetition of a pattern, go round it, and then fail to match."""

    def __init__(self, pattern, seed):
        self._chance, self._tree = random.Random(seed), _parser.parse(pattern.pattern, pattern.flags)
        source = pattern.pattern if isinstance(pattern.pattern, str) else pattern.pattern.decode("latin-1")
        alphabet = sorted({*source, *"aA1 \n\t"})
        self._members = {}
        for node in self._nodes(self._tree):
            if node[0] in _CHARACTERS and str(node) not in self._members:
                one = _compiler.compile(_parser.SubPattern(self._tree.state, [node]), pattern.flags)
                own = [chr(node[1])] if node[0] is _parser.LITERAL else alphabet
                self._members[str(node)] = [each for each in own if one.match(as_taken_by(pattern, each))]
        sets = [members for members in self._members.values() if len(members) > 1]
        kinds = {(each.isalnum() or each, *(each in members for members in sets)): each for each in reversed(alphabet)}
        self._distinct = set(kinds.values())

    def _nodes(self, sequence):
        for node in sequence:
            yield node
            for child in _children(node):
                yield from self._nodes(child)

    def _draw(self, sequence):
        text = ""
        for node in sequence:
            kind, argument = node
            if kind in _CHARACTERS:
                text += self._chance.choice(self._members[str(node)] or [""])
            elif kind in _REPEATS:
                times = min(argument[1], argument[0] + self._chance.randrange(2))
                text += "".join(self._draw(argument[2]) for _ in range(times))
            elif kind not in (_parser.ASSERT, _parser.ASSERT_NOT) and (children := _children(node)):
                text += self._draw(self._chance.choice(children))
        return text

    def _rounds(self, sequence, before):
        for node in sequence:
            if node[0] in _REPEATS and node[1][1] > 3:
                body = node[1][2]
                members = self._members.get(str(body[0]), ()) if len(body) == 1 else ()
                yield from ((before, each) for each in members if each in self._distinct)
                yield before, self._draw(body)
                yield before, self._draw(body) + self._draw(body)
            for child in _children(node):
                yield from self._rounds(child, before)
            before += self._draw([node])

    def texts(self, draws, most):
        found = set()
        for _ in range(draws):
            for before, body in self._rounds(self._tree, ""):
                found |= {(before, body), ("", before + body), (before, before[-4:] + body)}
            whole = self._draw(self._tree)
            start, end = sorted(self._chance.choices(range(len(whole) + 1), k=2))
            found |= {(whole[:start], whole[start:end]), ("", whole[:end])}
        usable = sorted(each for each in found if each[1])
        chosen = self._chance.sample(usable, min(most, len(usable)))
        return [Pumped(*each, self._chance.choice(["", "\0", "\n\0 x"])) for each in chosen]


def _children(node):
    kind, argument = node
    if kind is _parser.BRANCH:
        return argument[1]
    parts = argument if isinstance(argument, tuple) else [argument]
    return [part for part in parts if isinstance(part, _parser.SubPattern)]


def as_taken_by(pattern, text):
    return text if isinstance(pattern.pattern, str) else text.encode()


def pumped_texts(pattern, seed=0, draws=8, most=200):
    return _Sampler(pattern, seed).texts(draws, most)


def slow_text(use, **sampling):
    """A text on which the pattern takes more than linear time, if one is found."""

    def run(text):
        result = getattr(use.pattern, use.method)(as_taken_by(use.pattern, text))
        return list(result) if use.method == "finditer" else result

    return next((pumped for pumped in pumped_texts(use.pattern, **sampling) if outgrows(run, pumped)), None)


def outgrows(run, pumped):
    """A first look at short texts spares nearly all the long ones."""
    try:
        is_suspect = _growth(run, pumped.text(250), pumped.text(2000)) > 16
    except TimeoutError:
        return True
    return is_suspect and is_worse_than_linear(run, pumped.text(2000), pumped.text(32_000))


def is_worse_than_linear(run, small, sixteenfold):
    """Whether it takes over 80 times as long, thrice in a row. Linear time takes 16 times, and quadratic 256."""
    try:
        return all(_growth(run, small, sixteenfold) > 80 for _ in range(3))
    except TimeoutError:
        return True


def _growth(run, small, large):
    return _seconds(run, large) / min(_seconds(run, small) for _ in range(2))


def _seconds(run, text):
    def give_up(*_):
        raise TimeoutError

    handler = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
    try:
        began = time.thread_time()
        run(text)
        return max(time.thread_time() - began, 1e-6)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
