"""Scores a shrink by hindsight: how much of what the agent went on to use was still there?

    python -m tests.scores.hindsight [--share 0.25] SESSION.jsonl...

Each session is cut at up to three points, and the part before a cut is shrunk. The next 30 calls say what was needed:

names  paths and code symbols that the agent typed
lines  whole lines of code that it quoted or rewrote, with their indentation

One counts only if it stood before the cut, and nothing after the cut showed it again first.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

from tests.scores.transcripts import add_export_options, contenders, texts_of

_NAME = re.compile(r"[A-Za-z_][\w-]*(?:[./][A-Za-z_][\w-]*)+|[A-Za-z]\w*(?:_|[a-z][A-Z])\w+")
_FUTURE_CALLS = 30
_SMALLEST_PAST = 100_000


def cuts(history):
    """Places before the first compaction at which every call has its result, and ten calls are still to come."""
    open_calls, chars, safe = 0, 0, []
    ahead = sum(each.kind == "call" for each in history)
    for index, each in enumerate(history):
        if each.kind == "boundary":
            break
        open_calls += (each.kind == "call") - (each.kind == "result")
        ahead -= each.kind == "call"
        chars += len(each.text)
        if each.kind == "result" and not open_calls and chars >= _SMALLEST_PAST and ahead >= 10:
            safe.append(index + 1)
    return sorted({safe[len(safe) * quarter // 4] for quarter in (1, 2, 3)}) if safe else []


def needs(past, future):
    before, since, calls = "\n".join(each.text for each in past), "", 0
    needed = {"names": set(), "lines": set()}
    for _, kind, text in future:
        if kind == "boundary" or calls == _FUTURE_CALLS:
            break
        if kind == "call":
            calls += 1
            sign = 1 if "*** Begin Patch" in text else 0
            lines = {line[sign:].rstrip() for line in text.splitlines() if not line.startswith("***")}
            used = {
                "names": {name for name in _NAME.findall(text) if len(name) >= 8},
                "lines": {line for line in lines if len(line.strip()) >= 30},
            }
            for measure, items in used.items():
                needed[measure] |= {item for item in items if item in before and item not in since}
        since += f"\n{text}"
    return needed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sessions", nargs="+", type=Path)
    add_export_options(parser)
    options = parser.parse_args()
    total, kept = Counter(), defaultdict(Counter)
    for path in options.sessions:
        lines = path.read_bytes().split(b"\n")
        history = texts_of(lines)
        for cut in cuts(history):
            shrunk = contenders(history[:cut], lines[: history[cut - 1].line + 1], options)
            needed = needs(history[:cut], history[cut:])
            total.update(
                {measure: len(items) for measure, items in needed.items()}, cuts=1, refused=int(not shrunk["product"])
            )
            for method, texts in shrunk.items():
                text = "\n".join(each.text for each in texts)
                kept[method].update({measure: sum(item in text for item in items) for measure, items in needed.items()})
    shares = {
        method: {key: round(count / (total[key] or 1), 3) for key, count in counts.items()}
        for method, counts in kept.items()
    }
    print(json.dumps({**total, **shares}))


if __name__ == "__main__":
    main()
