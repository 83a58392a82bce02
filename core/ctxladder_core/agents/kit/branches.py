"""A tree of records: the branch that is read, and how to ask for one of the others.

Where the client would silently lose history, at a missing parent or in a cycle, we bridge the gap to the record
written before, and say so.
"""

from collections.abc import Container, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from msgspec import Struct

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.shells import quoted
from ctxladder_core.base.text import clip, counted, ids_meant
from ctxladder_core.conversation.entry import PROMPT, Entry
from ctxladder_core.conversation.model import Finding, Findings, LongerBranch

_USUAL_REWIND = 2
"""So many turns are taken back on purpose all the time. They are reported only if fewer have taken their place."""


class TreeNode(Struct, gc=False):
    """A record that names the one before it."""

    uuid: str
    parent: str | None
    position: int
    """Its place among the nodes, in file order."""
    line: int
    entries: list[Entry]
    reply: str | None = None
    """The message id that the lines of one reply share."""
    progress: bool = False
    """It only reports on work that is running, and never ends a branch."""

    def is_cut_off(self, nodes: Container[str]) -> bool:
        """Whether it needs a parent that it does not have."""
        return self.parent is not None and self.parent not in nodes

    def may_lack_its_parent(self) -> bool:
        """Whether that is no damage, since the client does not look for it."""
        return False


N = TypeVar("N", bound=TreeNode)


class _Way(Struct, gc=False):
    """From where a branch leaves the live one, down to a record."""

    first: TreeNode
    last: TreeNode
    turns: int
    has_reply: bool


def add_node(node: N, nodes: dict[str, N], findings: Findings) -> N | None:
    """Return the earlier record of the same id, whose place it takes."""
    if (earlier := nodes.setdefault(node.uuid, node)) is node:
        return None
    findings.add("DUPLICATE_RECORD", node.line, "A record is written twice; the later one is used.")
    node.position, nodes[node.uuid] = earlier.position, node
    return earlier


def branch_to(leaf: N, nodes: Mapping[str, N], findings: Findings) -> list[N]:
    """The records from the first to `leaf`. `nodes` is in file order."""
    written, branch, seen = list(nodes.values()), [], bytearray(len(nodes))
    node, earliest = leaf, leaf.position
    while True:
        branch.append(node)
        seen[node.position] = True
        if node.position < earliest:
            earliest = node.position
        parent = nodes.get(node.parent or "")
        if parent is not None and not seen[parent.position]:
            node = parent
            continue
        if parent is not None:
            findings.add("PARENT_CYCLE", node.line, "The parent links form a cycle; cut it, and went on in file order.")
        elif not node.is_cut_off(nodes):
            break
        elif earliest and not node.may_lack_its_parent():
            message = "A record's parent is missing; recovered the history before it, which the client would lose."
            findings.add("BROKEN_CHAIN", node.line, message)
        elif node.parent and not node.may_lack_its_parent():
            findings.add("BROKEN_CHAIN", node.line, "The file starts in the middle of a session; read from there.")
        if not earliest:
            break
        node = written[earliest - 1]
    return branch[::-1]


def named_leaf(nodes: Mapping[str, N], name: str) -> N:
    """The record whose id is `name`, or starts with it."""
    matches = [nodes[uuid] for uuid in ids_meant(name, nodes)]
    if len(matches) != 1:
        found = counted(len(matches), "record")
        raise InputError("BAD_OPTION", f"the leaf {clip(name, 80)!r} must name one record, and names {found}")
    return matches[0]


def note_other_branches(branch: Sequence[TreeNode], nodes: Mapping[str, TreeNode], findings: Findings) -> None:
    if len(branch) == len(nodes):
        return
    places = {node.uuid: place for place, node in enumerate(branch)}
    for way in _longest_ways([node for node in nodes.values() if node.uuid not in places]):
        is_later = way.has_reply and way.last.position > branch[-1].position
        fork = places.get(way.first.parent or "")
        if is_later or (way.turns and not _is_rewind(way, branch, fork)):
            what = counted(way.turns, "turn") if way.turns else "later replies"
            flag = f"--leaf {quoted(clip(way.last.uuid, 80))}"
            message = f"Another branch, with {what}, is left out. To take that one, open or export with `{flag}`."
            if fork is not None and _is_longer(way, branch, fork):
                finding = Finding("ABANDONED_BRANCH", way.first.line, message)
                findings.add_longer_branch(LongerBranch(finding, way.last.uuid, way.turns))
            else:
                findings.add("ABANDONED_BRANCH", way.first.line, message)


def _is_rewind(way: _Way, branch: Sequence[TreeNode], fork: int | None) -> bool:
    if fork is None or way.turns > _USUAL_REWIND:
        return False
    return way.turns == 1 or not _is_longer(way, branch, fork)


def _is_longer(way: _Way, branch: Sequence[TreeNode], fork: int) -> bool:
    prompts = (place for place in range(fork + 1, len(branch)) if _is_prompt(branch[place]))
    return len(list(islice(prompts, way.turns))) < way.turns


def _longest_ways(others: list[TreeNode]) -> list[_Way]:
    """For each branch, the way with the most turns; of equal ones, the last written."""
    ways: dict[str | None, _Way] = {}
    longest: dict[str, _Way] = {}
    for node in others:
        above = ways.get(node.parent) or _Way(node, node, 0, False)
        way = _Way(above.first, node, above.turns + _is_prompt(node), above.has_reply or bool(node.reply))
        ways[node.uuid] = way
        if not node.progress and way.turns >= longest.setdefault(way.first.uuid, way).turns:
            longest[way.first.uuid] = way
    return list(longest.values())


def _is_prompt(node: TreeNode) -> bool:
    return node.reply is None and PROMPT in [entry.kind for entry in node.entries]
