"""Lays the live branch out as entries, usage readings and compactions."""

from ctxladder_core.agents.claude.chain import Node
from ctxladder_core.conversation.entry import CALL, PROMPT, SUMMARY, Entry
from ctxladder_core.conversation.model import Compaction, UsageSample


def lay_out(branch: list[Node]) -> tuple[list[Entry], list[UsageSample], list[Compaction]]:
    entries: list[Entry] = []
    readings: list[UsageSample] = []
    compactions: list[Compaction] = []
    places = None
    reply: Node | None = None  # The latest line of the reply that is being laid out: `entries[start:end]`.
    start = end = 0
    summary = None
    for place, node in enumerate(branch):
        if node.boundary:
            places = places or {node.uuid: place for place, node in enumerate(branch)}
            summary = _summary(branch, place)
            kept = [entry for kept in _preserved(branch, place, places) for entry in kept.entries]
            history = (*(summary.entries if summary else ()), *kept)
            compactions.append(Compaction(len(entries), node.line, history, bool(summary and summary.rejected)))
            reply = None
        elif node.reply is None:
            if node is not summary:
                entries += node.entries
        elif reply and _continues(node, reply, entries, end):
            entries[end:end] = node.entries
            end += len(node.entries)
            if node.input:
                if readings and readings[-1].start == start:
                    readings.pop()
                readings.append(UsageSample(start, end, node.line, node.input, node.output))
        else:
            reply, start = node, len(entries)
            entries += node.entries
            end = len(entries)
            if node.input:
                readings.append(UsageSample(start, end, node.line, node.input, node.output))
    return entries, readings, compactions


def _continues(node: Node, reply: Node, entries: list[Entry], end: int) -> bool:
    """Whether `node` is another line of `reply`. A streamed call may be written after an earlier one's result."""
    if node.reply != reply.reply or (node.input and node.input != reply.input):
        return False
    if end == len(entries):
        return True
    is_call = bool(node.entries) and node.entries[0].kind is CALL
    return is_call and node.input > 0 and not any(entry.kind is PROMPT for entry in entries[end:])


def _summary(branch: list[Node], boundary: int) -> Node | None:
    """The summary of a boundary. Attachments may sit between the two."""
    for place in range(boundary + 1, len(branch)):
        node = branch[place]
        if node.entries and node.entries[0].kind is SUMMARY:
            return node
        if node.boundary or node.reply or any(entry.kind is PROMPT for entry in node.entries):
            break
    return None


def _preserved(branch: list[Node], boundary: int, places: dict[str, int]) -> list[Node]:
    """The records from before a boundary that the client replays after its summary."""
    metadata = branch[boundary].boundary
    if metadata and metadata.preserved_messages and metadata.preserved_messages.uuids:
        uuids = dict.fromkeys(metadata.preserved_messages.uuids)
        return [branch[places[uuid]] for uuid in uuids if places.get(uuid, boundary) < boundary]
    if metadata and (segment := metadata.preserved_segment):
        head, tail = places.get(segment.head_uuid, boundary), places.get(segment.tail_uuid, boundary)
        if head <= tail < boundary:
            return branch[head : tail + 1]
    return []
