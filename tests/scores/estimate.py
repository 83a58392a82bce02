"""Scores the token estimate against the figures that agents really reported.

    python -m tests.scores.estimate SESSION.jsonl...

Only the part of a session before its first compaction is used, if it has 24 replies and reaches 50,000 tokens.

blind   Every figure after the first third of the replies is removed. The last reply's request is the truth.
table   The growth from the first figure to the last is estimated with no calibration, as it is for another agent.
"""

import statistics
import sys

from msgspec.structs import replace

from ctxladder_core import inspect_session, read_session
from ctxladder_core.tokens.meter import Calibration
from tests.support.home import agent_here

_FEWEST_REPLIES = 24
_SMALLEST_CONTEXT = 50_000


def errors(conversation):
    """Each method's error, as a share of the truth; or nothing, if the session is too short."""
    end = conversation.compactions[0].index if conversation.compactions else len(conversation.entries)
    samples = [sample for sample in conversation.readings if sample.end <= end]
    if len(samples) < _FEWEST_REPLIES or samples[-1].input < _SMALLEST_CONTEXT:
        return {}
    first, last, known = samples[0], samples[-1], samples[: len(samples) // 3 + 1]
    entries = conversation.entries[: last.start]
    blinded = replace(conversation, entries=entries, readings=tuple(known), compactions=())
    since = sum(entry.chars for entry in entries[known[-1].start :] if entry.weight and entry.kind != "reasoning")
    meter = agent_here(conversation.provider).model(conversation.model).meter
    # The truth is what the session's own client sent, and that may have cut results elsewhere than today's does.
    table = Calibration(replace(meter, result_bytes=conversation.result_bytes or meter.result_bytes), (), "")
    return {
        "blind": inspect_session(blinded).report.pressure.used_tokens / last.input - 1,
        "blind, characters / 4": (known[-1].input + since / 4) / last.input - 1,
        "table": sum(table.sent(entries[first.start :])) / (last.input - first.input) - 1,
    }


def main(paths):
    by_method = {}
    for conversation in map(read_session, paths):
        if found := errors(conversation):
            print(f"{conversation.model:<30}", *(f"{method} {error:+.1%}" for method, error in found.items()), sep="  ")
        for method, error in found.items():
            by_method.setdefault(method, []).append(abs(error))
    for method, values in by_method.items():
        print(f"{method}: median {statistics.median(values):.1%}, worst {max(values):.1%}, of {len(values)} sessions")


if __name__ == "__main__":
    main(sys.argv[1:])
