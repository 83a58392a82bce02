"""Finds the live branch in a session's tree of records, and lays it out as the client would send it.

Where the client would silently lose history, at a missing parent or in a cycle, we bridge the gap to the
record written before, and say so.
"""

from ctxladder_core.agents.kit.branches import TreeNode
from ctxladder_core.agents.pi.records import Usage
from ctxladder_core.conversation.entry import OPAQUE, Entry
from ctxladder_core.conversation.model import Compaction, Ending, Findings, Limit, RefusedRequest, UsageSample


class Node(TreeNode, gc=False):
    ending: Ending | None = None
    """How the turn stands after it, if it is part of one."""
    model: str | None = None
    thinking: str = ""
    usage: Usage | None = None
    """Only a reply that the server gave in full has one."""
    trouble: Limit | RefusedRequest | None = None
    keeps_from: str | None = None
    """Of a compaction: the first of the records that it keeps."""
    edits: str | None = None
    """Of an edit: the record whose entries its own replace."""


def live_branch(nodes: dict[str, Node], leaf: str | None, findings: Findings) -> list[Node]:
    """The records from the first to `leaf`. `nodes` is in file order."""
    written = list(nodes.values())
    node = nodes.get(leaf or "")
    branch: dict[str, Node] = {}
    earliest = len(written)
    while node:
        branch[node.uuid] = node
        earliest = min(earliest, node.position)
        if node.parent is None:
            break
        parent = nodes.get(node.parent)
        if parent is None or parent.uuid in branch:
            if parent:
                findings.add("PARENT_CYCLE", node.line, "The parent links form a cycle; went on in file order.")
            else:
                message = "A record's parent is missing; recovered the history before it, which the client would lose."
                findings.add("BROKEN_CHAIN", node.line, message)
            parent = written[earliest - 1] if earliest else None
        node = parent
    return list(reversed(branch.values()))


def lay_out(branch: list[Node]) -> tuple[list[Entry], list[UsageSample], list[Compaction]]:
    entries: list[Entry] = []
    readings: list[UsageSample] = []
    compactions: list[Compaction] = []
    edits = {node.edits: node for node in branch if node.edits}
    starts: dict[str, int] = {}
    stale_until = 0  # A figure from between a record and its edit counts text that is no longer sent.
    for node in branch:
        start = starts[node.uuid] = len(entries)
        if node.keeps_from is not None:
            kept = entries[starts.get(node.keeps_from, start) :]
            compactions.append(Compaction(start, node.line, (*node.entries, *kept)))
        elif (edit := edits.get(node.uuid)) and node.entries and node.entries[0].kind is not OPAQUE:
            entries += edit.entries
            stale_until = max(stale_until, edit.line)
        elif not node.edits:
            entries += node.entries
        usage = node.usage
        if usage and node.line > stale_until and (sent := usage.input + usage.cache_read + usage.cache_write):
            readings.append(UsageSample(start, len(entries), node.line, sent, usage.output, usage.reasoning))
    return entries, readings, compactions
