"""Random damage to our fixtures, and what must hold whatever it is. The tests and the fuzzer share these."""

import json
import re
from contextlib import suppress
from functools import partial

from hypothesis import strategies as st

from ctxladder_core import (
    InputError,
    Options,
    export_session,
    inspect_session,
    read_session,
    redact_session,
    session_snapshot,
)
from ctxladder_core.records.json_lines import head_and_tail
from ctxladder_core.store.texts import Store
from tests.support.api_rules import check_file
from tests.support.faults import FAULTY
from tests.support.home import agent_here
from tests.support.sessions import CLIENTS, FIXTURES, NOW, RECORDED, recorded, status_now

SEEDS = [path.read_bytes() for case in RECORDED if (path := recorded(*case)).stat().st_size < 40_000]
SEEDS += [path.read_bytes() for path in sorted((FIXTURES / "messages").iterdir())]
SEEDS += [path.read_bytes() for name, path in FAULTY.items() if path.suffix == ".jsonl" and "spliced" not in name]

_WORDS = (
    "user",
    "assistant",
    "text",
    "tool_use",
    "tool_result",
    "message",
    "compacted",
    "function_call",
    "document",
    "input_file",
    "relocated",
    "worktree-state",
    "permission-mode",
    "thread_settings_applied",
    "API Error: 400 Could not process image",
    "Invalid 'input[3]': got a string with length 7",
    "prompt is too long: 9 tokens > 1000 maximum",
    "429 usage limit, try again in 9999.9 days",
    "",
    " ",
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.sampled_from([0, -1, 2**63, 10**30, 1e308, 0.5, *_WORDS]) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(("type", "text", "id")), inner),
    max_leaves=4,
)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@st.composite
def mutations(draw, data):
    lines = data.splitlines(keepends=True)
    random = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 12))):
        one, other = random.randrange(len(lines)), random.randrange(len(lines))
        move = random.choice(("field",) * 8 + ("swap", "repeat", "remove", "splice", "bytes"))
        if move == "swap":
            lines[one], lines[other] = lines[other], lines[one]
        elif move == "repeat":
            lines.insert(other, lines[one])
        elif move == "remove":
            lines[one] = b"\n"
        elif move == "splice":
            lines[one] = lines[one].rstrip()[: random.choice((9, 90, None))] + lines[other]
        elif move == "bytes":
            cut = random.randrange(len(lines[one]) + 1)
            lines[one] = (
                lines[one][:cut] + draw(st.binary(max_size=4)) + lines[one][cut + random.choice((0, 3, 9999)) :]
            )
        else:
            lines[one] = _with_another_value(lines[one], lines[other], draw, random)
    return b"".join(lines)


def _with_another_value(line, donor, draw, random):
    try:
        record, places = json.loads(line), list(_places(json.loads(donor)))
        holder, key = random.choice(list(_places(record)))
    except (ValueError, IndexError):
        return line
    alike = [place[name] for place, name in places if name == key]
    holder[key] = random.choice(alike) if alike and random.random() < 0.4 else draw(_VALUES)
    return json.dumps(record).encode() + b"\n"


def _read_in_other_ways(path, conversation):
    """By head and tail, and along each branch that a finding offers."""
    agent = agent_here(conversation.provider)
    new_reader = hasattr(agent, "reader") and partial(agent.reader, path, agent.machine)
    # As a fork of itself, even a small file is read by head and tail.
    if new_reader and (summary := head_and_tail(path, new_reader, origin=path)):
        status_now(summary).row().to_json()
    agent.glance(path)
    for finding in conversation.findings:
        if flag := re.search("`--leaf ([0-9a-f-]+)`", finding.message):
            with suppress(InputError):
                assert inspect_session(read_session(path, leaf=flag[1]), now=NOW).report.to_json()


def exercise(data, folder):
    (path := folder / "session.jsonl").write_bytes(data)
    try:
        conversation = read_session(path)
    except InputError as error:
        assert str(path) in error.message
        return
    session_snapshot(conversation)
    _read_in_other_ways(path, conversation)
    redact_session(path, folder / "redacted.jsonl")
    for to, budget in zip(CLIENTS, (300, 50_000) if len(data) % 2 else (50_000, 300), strict=True):
        inspection = inspect_session(conversation, Options(to=to, budget=budget, threshold=0.001, reconciled=True), NOW)
        json.dumps(inspection.report.to_json(), allow_nan=False)
        if inspection.report.export.allowed:
            export_session(inspection, folder / f"{to}.jsonl", store=Store(folder / "store"))
            check_file(to, folder / f"{to}.jsonl")
