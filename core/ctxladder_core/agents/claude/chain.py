"""Finds the live branch in a transcript's tree of records, as the client does on resume.

Where the client would silently lose history, at a missing parent or in a cycle, we bridge the gap to the
record written before, and say so.
"""

from ctxladder_core.agents.claude.records import CompactMetadata
from ctxladder_core.agents.kit.branches import TreeNode
from ctxladder_core.conversation.entry import CALL, RESULT
from ctxladder_core.conversation.model import Findings


class Node(TreeNode, gc=False):
    model: str | None = None
    input: int = 0
    output: int = 0
    boundary: CompactMetadata | None = None
    rejected: bool = False


def branch_to(leaf: Node | None, nodes: dict[str, Node], pointer: str | None, findings: Findings) -> list[Node]:
    """The records from the first to `leaf`, or else to the client's own, through every compaction.

    `nodes` is in file order.
    """
    written = list(nodes.values())
    if not written:
        return []
    branch = _walk(leaf or _leaf(written, nodes, pointer), written, nodes, findings)
    return branch if len(branch) == len(written) else _with_parallel_calls(branch, written)


def _is_cut_off(node: Node, nodes: dict[str, Node]) -> bool:
    """Whether a record needs a parent that it does not have. A prompt may be a root: that is a rewind."""
    if node.parent is not None:
        return node.parent not in nodes
    return bool(node.boundary or node.reply or (node.entries and node.entries[0].kind is RESULT))


def _leaf(written: list[Node], nodes: dict[str, Node], pointer: str | None) -> Node:
    """The last-written leaf; below the client's pointer, if that names a record."""
    candidates = written
    if pointer in nodes:
        below = {pointer: nodes[pointer]}
        for node in written[nodes[pointer].position + 1 :]:
            cut_off = _is_cut_off(node, nodes) and written[node.position - 1].uuid in below
            if cut_off or node.parent in below:
                below[node.uuid] = node
        candidates = list(below.values())
    leaf = next((node for node in reversed(candidates) if not node.progress), candidates[-1])
    # Records are rarely written before their parents, but then the last one is no leaf.
    children = {node.parent: node for node in written[max(0, leaf.position - 64) : leaf.position]}
    while (child := children.pop(leaf.uuid, None)) and not _leads_to(leaf, child, nodes):
        leaf = child
    return leaf


def _leads_to(node: Node, ancestor: Node, nodes: dict[str, Node]) -> bool:
    for _ in nodes:
        if node.parent not in nodes:
            return False
        node = nodes[node.parent]
        if node is ancestor:
            break
    return True


def _walk(leaf: Node, written: list[Node], nodes: dict[str, Node], findings: Findings) -> list[Node]:
    branch: list[Node] = []
    seen = bytearray(len(written))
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
        elif not _is_cut_off(node, nodes):
            break
        elif earliest and not node.boundary:
            message = "A record's parent is missing; recovered the history before it, which the client would lose."
            findings.add("BROKEN_CHAIN", node.line, message)
        elif node.parent and not node.boundary:
            findings.add("BROKEN_CHAIN", node.line, "The file starts in the middle of a session; read from there.")
        if not earliest:
            break
        node = written[earliest - 1]
    return branch[::-1]


def _with_parallel_calls(branch: list[Node], written: list[Node]) -> list[Node]:
    """Parallel calls fork the tree, so a walk misses the other lines of their reply, and their results."""
    on_branch = {node.position for node in branch}
    others = [node for node in written if node.position not in on_branch and node.entries]
    replies = {node.reply for node in branch if node.reply}
    missed = [node for node in others if node.reply in replies]
    results = [node for node in others if node.entries[0].kind is RESULT]
    if results:
        entries = [entry for node in branch + missed for entry in node.entries]
        waiting = {entry.call_id for entry in entries if entry.kind is CALL}
        waiting -= {entry.call_id for entry in entries if entry.kind is RESULT}
        for node in reversed(results):
            if node.entries[0].call_id in waiting:
                waiting.remove(node.entries[0].call_id)
                missed.append(node)
    if not missed:
        return branch
    missed.sort(key=lambda node: node.position, reverse=True)
    merged = []
    for node in branch:
        while missed and missed[-1].position < node.position:
            merged.append(missed.pop())
        merged.append(node)
    return merged + missed[::-1]
