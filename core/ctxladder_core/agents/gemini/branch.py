"""Replays a session's changes to its messages, as the client does, and lays out what remains.

We keep three things that the client drops: the messages before a compaction, a last prompt that it took back
because the request failed, and a prompt that only looks like one of its commands.
"""

from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents.gemini.records import SPOKEN_TYPES, Own, Tokens
from ctxladder_core.conversation.entry import CALL, NOTE, PROMPT, REASONING, RESULT, SUMMARY, Entry
from ctxladder_core.conversation.model import Compaction, Findings, UsageSample

_COMMAND = "A prompt starts like a command, so the client would drop it on resume; kept."
_TAKEN_BACK = "A last prompt got no answer, as when the quota is out, and the client took it back; kept."
_REWOUND = "The last calls were rewound, so the client does not send them, nor do we. What they did may remain."


class Node(Struct, gc=False):
    """A message, as all the lines about it have left it."""

    id: str
    type: str
    line: int
    own: Own | None = None
    content: tuple[Entry, ...] = ()
    beside: tuple[Entry, ...] = ()
    """Its thoughts and calls, which count unless the content has its own."""
    results: tuple[Entry, ...] = ()
    """Those of its calls, which count unless a later message has them."""
    tokens: Tokens | None = None
    cut_on: int = 0
    """The line on which the client shortened it."""
    acknowledges: bool = False
    """It is the client's answer to a summary."""
    looks_like_a_command: bool = False
    after: tuple["Node", ...] = ()
    """The prompts just before it that the client has removed for looking like commands."""

    def said(self) -> tuple[Entry, ...]:
        if not self.beside or any(entry.kind is CALL or entry.kind is REASONING for entry in self.content):
            return self.content
        thoughts = sum([entry.kind is REASONING for entry in self.beside])
        return self.beside[:thoughts] + self.content + self.beside[thoughts:]


class _Epoch(Struct, frozen=True):
    """The messages between two compactions."""

    nodes: dict[str, Node]
    line: int = 0
    opening: frozenset[str] = frozenset()
    """The messages that the compaction on that line left."""


class Log:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.taken_back: list[Node] = []
        """What was removed from the end, if nothing has been said since."""
        self._epochs = [_Epoch(self.nodes)]
        self._unanswered: list[Node] = []
        """The prompts that were taken back since `_settled_on`. A person often tries again in other words."""
        self._settled_on = 0

    @property
    def compacted_on(self) -> int:
        return self._epochs[-1].line

    def add(self, node: Node) -> None:
        self.nodes[node.id] = node
        if node.type in SPOKEN_TYPES:
            self.taken_back = []

    def settle(self, line: int) -> None:
        """Note a reply, or that the person cancelled the request: no prompt before it still waits."""
        self._unanswered, self._settled_on = [], line

    def rewind(self, first: str) -> None:
        gone = [self.nodes.popitem()[1]]
        while gone[-1].id != first:
            gone.append(self.nodes.popitem()[1])
        self._take_back([each for node in reversed(gone) for each in (*node.after, node)])

    def remove(self, ids: set[str], line: int) -> None:
        nodes = list(self.nodes.values())
        if summary := self._new_summary(nodes, ids):
            self._compact(nodes, summary, ids, line)
            return
        gone: list[Node] = []
        for node in nodes:
            if node.id in ids:
                gone += [*node.after, replace(self.nodes.pop(node.id), after=())]
            elif gone and node.type in SPOKEN_TYPES:
                node.after = (*(each for each in gone if each.looks_like_a_command), *node.after)
                gone = []
        self._take_back(gone)

    def move_to_end(self, ids: list[str]) -> None:
        for each in ids:
            if each in self.nodes:
                self.nodes[each] = self.nodes.pop(each)

    def lay_out(self, findings: Findings) -> tuple[list[Entry], list[UsageSample], list[Compaction]]:
        entries: list[Entry] = []
        readings: list[UsageSample] = []
        compactions: list[Compaction] = []
        for epoch in self._epochs:
            nodes = [each for node in epoch.nodes.values() for each in (*node.after, node)]
            if epoch.line:
                history: list[Entry] = []
                _extend(history, [], [node for node in nodes if node.id in epoch.opening])
                compactions.append(Compaction(len(entries), epoch.line, tuple(history)))
            _extend(entries, readings, [node for node in nodes if node.id not in epoch.opening])
        for node in nodes:
            if node.looks_like_a_command:
                findings.add("PROMPT_RECOVERED", node.line, _COMMAND)
        for prompt in self._unanswered if self.taken_back else ():
            entries += prompt.content
            findings.add("PROMPT_RECOVERED", prompt.line, _TAKEN_BACK)
        if call := next((entry for node in self.taken_back for entry in node.said() if entry.kind is CALL), None):
            findings.add("ABANDONED_BRANCH", call.span.line, _REWOUND)
        return entries, readings, compactions

    def _take_back(self, gone: list[Node]) -> None:
        spoken = [node for node in gone if node.type in SPOKEN_TYPES]
        if not spoken:
            return
        self.taken_back, last = spoken, spoken[-1]
        # What the person rewinds has a reply in it.
        if any(node.tokens for node in spoken) or last.line < self._settled_on:
            self._unanswered = []
        elif any(entry.kind is PROMPT for entry in last.content):
            texts = [entry.digest for entry in last.content]
            others = (node for node in self._unanswered if [entry.digest for entry in node.content] != texts)
            self._unanswered = [*others, last]

    def _new_summary(self, nodes: list[Node], removed: set[str]) -> Node | None:
        """A compaction has no record of its own: a summary and its acknowledgement are added, and the rest removed."""
        opening = self._epochs[-1].opening
        new = [node for node in nodes if node.id not in removed and node.id not in opening]
        return next((node for node, answer in pairwise(new) if answer.acknowledges and node.type == "user"), None)

    def _compact(self, nodes: list[Node], summary: Node, removed: set[str], line: int) -> None:
        summary.own = Own(SUMMARY)
        summary.content = tuple(
            replace(entry, kind=SUMMARY) if entry.kind in (PROMPT, NOTE) else entry for entry in summary.content
        )
        for node in nodes[nodes.index(summary) :]:
            del self.nodes[node.id]
        self.nodes = {node.id: node for node in nodes if node.id not in removed}
        self._epochs.append(_Epoch(self.nodes, line, frozenset(self.nodes)))


def _extend(entries: list[Entry], readings: list[UsageSample], nodes: list[Node]) -> None:
    stale_until = 0  # A figure from between a message and its cut counts text that is no longer sent.
    in_content = {entry.number for node in nodes for entry in node.content}
    for place, node in enumerate(nodes):
        start = len(entries)
        entries += node.said()
        stale_until = max(stale_until, node.cut_on)
        if (tokens := node.tokens) and tokens.input and node.line >= stale_until:
            output = tokens.output + (tokens.thoughts or 0)
            readings.append(UsageSample(start, len(entries), node.line, tokens.input, output, tokens.thoughts))
        if results := [entry for entry in node.results if entry.number not in in_content]:
            answered = _answered(nodes, place + 1)
            entries += [entry for entry in results if entry.call_id not in answered]


def _answered(nodes: list[Node], start: int) -> set[str]:
    """The calls that the person's messages answer, from `start` up to the next reply."""
    answered = set()
    for place in range(start, len(nodes)):
        if nodes[place].type == "gemini":
            break
        answered.update([entry.call_id for entry in nodes[place].content if entry.kind is RESULT])
    return answered
