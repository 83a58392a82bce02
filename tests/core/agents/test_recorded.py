"""On files that the real clients wrote, the history that we read is the one that they sent."""

import json
import re

import pytest

from ctxladder_core import Availability, Kind, Options, compaction_availability, inspect_session, read_session
from tests.support.api_rules import blocks
from tests.support.sessions import FIXTURES, NOW, RECORDED, recorded

REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)
ADDED_ON_RESUME = ("PROBE", "No response requested.", "[omitted:", "<environment_context>", "# AGENTS.md")


def squeezed(text):
    return " ".join(REMINDER.sub("", text).split())


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def sent_by_claude(request):
    for message in request["messages"]:
        for block in blocks(message) if message["role"] != "system" else ():
            if block["type"] == "tool_use":
                yield "call", block["id"], block["input"]
            elif block["type"] == "tool_result":
                yield "result", block["tool_use_id"], squeezed(text_of(block["content"]))
                yield from (("image",) for part in blocks(block) if part["type"] == "image")
            elif block["type"] == "text":
                yield message["role"], squeezed(block["text"])
            else:
                yield ({"thinking": "reasoning"}.get(block["type"], block["type"]),)


def sent_by_codex(request):
    for item in request["input"]:
        if item["type"] == "message" and item["role"] != "developer":
            for part in item["content"]:
                yield (item["role"], squeezed(part["text"])) if "text" in part else ("image",)
        elif item["type"].endswith("_call"):
            yield "call", item["call_id"], item.get("input") or json.loads(item["arguments"])
        elif item["type"].endswith("_output"):
            yield "result", item["call_id"], squeezed(text_of(item["output"]))
            yield from (("image",) for part in item["output"] if isinstance(part, dict) and "image_url" in part)
        elif item["type"] in ("reasoning", "compaction"):
            yield (item["type"],)


def read_by_us(conversation):
    for entry in conversation.effective_history():
        text = conversation.read(entry)
        if entry.kind is Kind.CALL:
            yield "call", entry.call_id, text if entry.freeform else json.loads(text)
        elif entry.kind is Kind.RESULT:
            yield "result", entry.call_id, squeezed(text)
        elif entry.kind in (Kind.IMAGE, Kind.REASONING) or entry.sealed:
            yield ("compaction" if entry.sealed else entry.kind.value,)
        elif entry.kind not in (Kind.OPAQUE, Kind.BOILERPLATE):
            yield "assistant" if entry.kind is Kind.REPLY else "user", squeezed(text)


def is_conversation(item):
    is_text = item[0] in ("user", "assistant")
    return not is_text or (
        item[1] and not item[1].startswith((*ADDED_ON_RESUME, "<image", "</image", "<local-command-caveat"))
    )


@pytest.mark.parametrize(("client", "case"), RECORDED)
def test_the_effective_history_is_what_the_client_sent(client, case):
    folder = FIXTURES / "recorded" / client / "requests"
    path = next(folder.glob(f"{case}.compaction-request.json"), folder / f"{case}.json")
    parse = sent_by_claude if client == "claude" else sent_by_codex
    sent = list(filter(is_conversation, parse(json.loads(path.read_bytes()))))
    ours = list(filter(is_conversation, read_by_us(read_session(recorded(client, case)))))
    if "compaction-request" in path.name:
        sent.pop()  # The request for a summary.
    if "killed" in case:
        sent = [item for item in sent if item[0] != "result" or item in ours]  # The client's own repair.
    assert len(ours) == len(sent) > 0
    for mine, theirs in zip(ours, sent, strict=True):
        if mine[0] == "result" and len(mine[2]) > 48_000:  # Codex sends only the ends of a long result.
            assert (mine[1], mine[2][-2000:]) == (theirs[1], theirs[2][-2000:])
        else:
            assert mine == theirs


@pytest.mark.parametrize(
    ("client", "case", "expected"),
    [
        ("codex", "c-one-local-compaction", [Availability.PORTABLE]),
        ("codex", "d-several-compactions", [Availability.PORTABLE] * 3),
        ("codex", "e-remote-encrypted-compaction", [Availability.NATIVE_ONLY]),
        ("claude", "c_manual_compact", [Availability.PORTABLE]),
        ("claude", "d_auto_compact_twice", [Availability.PORTABLE] * 2),
        ("claude", "e_compact_summary_is_rate_limit_text", [Availability.REJECTED]),
    ],
)
def test_each_compaction_has_its_availability(client, case, expected):
    assert list(map(compaction_availability, read_session(recorded(client, case)).compactions)) == expected


@pytest.mark.parametrize(
    ("client", "case", "options", "outcome"),
    [
        ("claude", "a_plain_chat", {}, "ready"),
        ("claude", "c_manual_compact", {"to": "codex"}, "existing-compaction"),
        ("claude", "e_compact_summary_is_rate_limit_text", {}, "raw-history"),
        ("claude", "b_tools_parallel_large_output", {"budget": 2000}, "shrunk"),
        ("claude", "b_tools_parallel_large_output", {"budget": 2000, "policy": "classic"}, "unfittable"),
        (
            "claude",
            "b_tools_parallel_large_output",
            {"budget": 2000, "allow_source_turns": True},
            "requires-compaction",
        ),
        ("claude", "a_plain_chat", {"budget": 5}, "unfittable"),
        ("codex", "e-remote-encrypted-compaction", {}, "existing-compaction"),
        ("codex", "e-remote-encrypted-compaction", {"raw_history": True}, "raw-history"),
        ("codex", "e-remote-encrypted-compaction", {"to": "claude"}, "raw-history"),
        (
            "codex",
            "e-remote-encrypted-compaction",
            {"to": "claude", "allow_source_turns": True},
            "requires-portable-handoff",
        ),
    ],
)
def test_the_outcome(client, case, options, outcome):
    report = inspect_session(read_session(recorded(client, case)), Options(**options), NOW).report
    assert report.context.kind == outcome


@pytest.mark.parametrize(
    ("client", "case", "exhausted", "refusal"),
    [
        ("claude", "e_rate_limit_error", True, None),
        ("claude", "e_compact_failed_on_rate_limit", True, None),
        ("claude", "f_interrupted_mid_tool", False, None),
        ("claude", "f_killed_mid_tool", False, "SESSION_BUSY"),
        ("claude", "k_interactive_session", False, None),
        ("codex", "g-usage-limit", True, None),
        ("codex", "g-context-overflow", False, None),
        ("codex", "f-killed-mid-tool", False, "SESSION_BUSY"),
        ("codex", "a-plain-chat", False, None),
    ],
)
def test_the_state_right_after_the_last_record(client, case, exhausted, refusal):
    conversation = read_session(recorded(client, case))
    report = inspect_session(conversation, Options(to="claude"), conversation.last_active).report
    assert (report.quota.exhausted, report.export.code) == (exhausted, refusal)


def test_an_error_record_and_a_rejected_summary_never_reach_a_target():
    for case, notice in (
        ("e_rate_limit_error", "API Error"),
        ("e_compact_summary_is_rate_limit_text", "You've hit"),
    ):
        path = recorded("claude", case)
        inspection = inspect_session(read_session(path))
        assert notice in path.read_text()
        assert not any(notice in inspection.body(entry) for entry in inspection.context.history)


def test_a_subagent_s_file_is_its_own_conversation():
    parent = recorded("claude", "g_subagent")
    (path,) = parent.with_suffix("").glob("subagents/*.jsonl")
    subagent = read_session(path)
    assert subagent.subagent and not read_session(parent).subagent
    assert subagent.id in path.name and any(entry.kind is Kind.PROMPT for entry in subagent.entries)
