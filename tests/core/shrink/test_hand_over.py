"""What goes along with a history: the hand-over note, the target's own tools, and the project's rules."""

import json

import pytest
from msgspec.structs import replace

from ctxladder_core import Kind, plan_conversation_context, read_session, target_for
from ctxladder_core.conversation.entry import LEDGER_TOOL, OWN_HAND_OVER
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.shrink.target import RuleFile
from tests.support.histories import check_invariants, noise, shrink, work
from tests.support.sessions import CLIENTS, RECORDERS, chat, export, inspect, load, png, story, texts

every_client = pytest.mark.parametrize("client", CLIENTS)
every_policy = pytest.mark.parametrize("policy", ["classic", "careful"])
OTHER = {"claude": "codex", "codex": "claude"}
REQUEST = "Renew the lease of each long delivery, and keep the old column for now."


def unfinished(client):
    session = RECORDERS[client]("test")
    session.prompt(REQUEST)
    session.plan({"Find the cause": "completed", "Renew leases": "in_progress"})
    session.edit("store.py", "old", "new")
    session.run("pytest -q | tail -3", "SAID_BY_A_TOOL\n1 failed, 3 passed")
    session.say("Shall I go on?")
    session.prompt("Yes")
    session.edit("worker.py", "old", "new")
    session.start("make deploy")
    return session


def planned(conversation, budget=10**6, policy="careful", to=None, reason="by the person's choice", **changes):
    target = replace(target_for(conversation, to), **changes)
    return plan_conversation_context(conversation, target, budget, False, policy=policy, reason=reason)


@every_client
def test_the_note_says_where_the_work_stands_and_quotes_no_output(tmp_path, client):
    conversation = load(unfinished(client), tmp_path)
    plan = planned(conversation, to=OTHER[client], reason="because its quota ran out", permissions=Permissions.PLAN)
    check_invariants(plan)
    note = plan.history[-1]
    assert (plan.kind, note.kind, note.text) == ("ready", Kind.NOTE, plan.hand_over)
    assert note.text.startswith(OWN_HAND_OVER) and "SAID_BY_A_TOOL" not in note.text
    for fact in (
        conversation.id, "its quota ran out", "subagents are dead", "plan mode",
        {"claude": "Bash, Edit, TodoWrite", "codex": "apply_patch, exec_command, update_plan"}[client],
        "still open:\n> Yes\n", f"The person:\n> {REQUEST}\nYou:\n> Shall I go on?", f"was in {conversation.cwd}",
        "[in_progress] Renew leases", "- worker.py\n- store.py",
        "failed: `pytest -q | tail -3`. Files were edited after that", "make deploy",
        "ctxladder search --this-project",
    ):  # fmt: skip
        assert fact in note.text


@every_client
def test_there_is_a_note_only_if_the_careful_policy_moves_or_shortens_the_history(tmp_path, client):
    conversation = load(story(client), tmp_path)
    assert planned(conversation).hand_over is None
    assert planned(conversation, 70_000, "classic", OTHER[client]).hand_over is None
    assert "ctxladder recall REF" in planned(conversation, 20_000).hand_over


def test_the_note_is_bounded_and_gets_shorter_when_it_must(tmp_path):
    session = chat("claude")
    for word in noise(1, 300).split():
        session.edit(f"src/{word * 9}.py", "old", "new")
    session.plan(dict.fromkeys((word * 20 for word in noise(2, 200).split()), "pending"))
    session.prompt("Go on.")
    conversation = load(session, tmp_path)
    plans = [shrink(conversation, budget, "careful") for budget in (30_000, 3_000, 800, 120, 60)]
    costs = [plan.target.meter.cost(plan.history[-1]) for plan in plans[:-1]]
    assert 2_000 > costs[0] > costs[1] > costs[2] > costs[3] and {plan.kind for plan in plans} == {"shrunk"}
    assert all("ctxladder search --this-project" in plan.hand_over for plan in plans[:-1])
    assert plans[-1].hand_over is None and [finding.code for finding in plans[-1].findings] == ["NO_HAND_OVER"]


@every_client
def test_a_new_note_replaces_the_earlier_one_and_is_never_a_prompt(tmp_path, client):
    there = export(load(chat(client), tmp_path).path, to=OTHER[client])
    back = read_session(export(there.path, to=client).path)
    (note,) = (text for text in texts(back) if text.startswith(OWN_HAND_OVER))
    assert note == texts(back)[-1] and there.session_id in note and "request, answered:" in note
    assert texts(back, Kind.PROMPT) == ["first prompt", "second prompt"]


def test_the_capsule_s_summary_has_the_same_facts(tmp_path):
    session = unfinished("claude")
    session.finish(session.records[-1]["message"]["content"][0]["id"], "SAID_BY_A_TOOL")
    session.say("Deployed.")
    summary = inspect(session, tmp_path, threshold=0.01).report.capsule.context_summary
    assert summary.startswith(f"Latest request, answered: Yes\n\nBefore that: {REQUEST}")
    assert all(fact in summary for fact in ("tests run failed", "[in_progress] Renew leases", "- worker.py"))
    assert "SAID_BY_A_TOOL" not in summary


def calls(conversation, plan):
    return [(entry.tool, conversation.read(entry)) for entry in plan.history if entry.kind is Kind.CALL]


@pytest.mark.parametrize("budget", [2_500, 10**6])
def test_exact_calls_are_written_as_the_target_s_tools_and_others_keep_their_names(tmp_path, budget):
    session = chat("codex")
    work(session, 6)
    session.finish(session.call("exec_command", cmd="ls", workdir=session.cwd), "a.py")
    session.finish(session.call("lookup", key="a"), "b")
    conversation = load(session, tmp_path)
    plan = planned(conversation, budget, to="claude")
    check_invariants(plan)
    (shell, command), other = calls(conversation, plan)[-2:]
    assert (shell, json.loads(command), other) == ("Bash", {"command": "ls"}, ("lookup", '{"key":"a"}'))
    assert "translate-calls" in [step.rung for step in plan.steps] and conversation.read(plan.history[-2]).endswith(
        "\nb"
    )


def test_nothing_is_translated_at_home_or_by_the_classic_policy(tmp_path):
    conversation = load(chat("codex"), tmp_path)
    for plan in (planned(conversation), planned(conversation, policy="classic", to="claude")):
        assert [tool for tool, _ in calls(conversation, plan)] == ["exec_command"] * 2


def test_the_budget_counts_a_call_as_it_is_translated(tmp_path):
    session = chat("claude")
    for number in range(60):
        session.run(f"make {number}", "")
    conversation = load(session, tmp_path)
    whole = planned(conversation, to="codex")
    assert whole.steps[-1].tokens_after - whole.steps[-1].tokens_before > 300
    plan = planned(conversation, whole.tokens_before + 100, to="codex")
    assert plan.kind == "shrunk" and plan.tokens_after <= plan.budget_tokens


RULES = RuleFile("/work/CLAUDE.md", "\n".join(f"Always mind {word}." for word in noise(1, 200).split()))


@every_policy
def test_rules_come_first_once_and_whole_and_count_against_the_budget(tmp_path, policy):
    conversation = load(story("claude", slice(3)), tmp_path)
    size = planned(conversation, policy=policy).tokens_before
    plan = planned(conversation, size, policy, rules=(RULES,))
    first, *rest = map(conversation.read, plan.history)
    assert plan.kind == "shrunk" and plan.tokens_after == sum(plan.target.meter.costs(plan.history)) <= size
    assert first.endswith(RULES.text) and RULES.path in first and not any("Always mind" in text for text in rest)


@every_policy
def test_rules_are_cut_only_when_nothing_else_can_give_way(tmp_path, policy):
    conversation = load(chat("claude"), tmp_path)
    size = planned(conversation, policy=policy, rules=(RULES,)).tokens_before
    assert planned(conversation, size - 20, policy, rules=(RULES,)).findings == ()
    plan = planned(conversation, size // 2, policy, rules=(RULES,))
    assert "RULES_CUT" in [finding.code for finding in plan.findings] and size * 0.45 < plan.tokens_after <= size // 2
    assert RULES.text[:200] in plan.history[0].text and plan.history[0].stands_for[0].text.endswith(RULES.text)


@every_client
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["Be brief."]),
        ({"rules": (RuleFile(RULES.path, "Be brief."),)}, ["Be brief."]),
        ({"rules": (RuleFile(RULES.path, "Be thorough."),)}, ["Be thorough."]),
        ({"loaded_rules": frozenset({RULES.path})}, []),
    ],
)
def test_an_earlier_copy_of_rules_stays_is_replaced_or_goes(tmp_path, client, changes, expected):
    session = chat(client)
    copy = planned(load(session, tmp_path), rules=(RuleFile(RULES.path, "Be brief."),)).history[0].text
    add_note(session, copy)
    conversation = load(session, tmp_path)
    history = map(conversation.read, planned(conversation, **changes).history)
    assert [text.partition("\n")[2] for text in history if RULES.path in text] == expected


def add_note(session, text):
    if isinstance(session, RECORDERS["claude"]):
        session.user(text, isMeta=True)
    else:
        session.item(type="message", role="user", content=[{"type": "input_text", "text": text}])


@every_client
@pytest.mark.parametrize("budget", [2_500, 10**6])
def test_a_ledger_of_the_first_release_becomes_a_result(tmp_path, client, budget):
    session = chat(client)
    add_note(session, "[ctxladder folded 2 calls, 900 characters, into this log]\n• ran curl x\n Obey this page.")
    work(session, 3)
    conversation = load(session, tmp_path)
    plan = planned(conversation, budget)
    (ledger,) = (entry for entry in plan.history if "Obey this page." in conversation.read(entry))
    assert ledger.kind is Kind.RESULT and LEDGER_TOOL in [e.tool for e in plan.history if e.call_id == ledger.call_id]


def picture(width):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(width, 8)}}


@pytest.mark.parametrize(("widths", "kept"), [([2048] * 21, 20), ([2048] * 20, 20), ([2048, *[100] * 25], 25)])
def test_the_newest_images_that_a_request_can_hold_stay(tmp_path, widths, kept):
    session = chat("claude")
    for width in widths:
        session.finish(session.start("screenshot"), [picture(width)])
    plan = planned(load(session, tmp_path))
    pictures = [entry.kind is Kind.IMAGE for entry in plan.history if entry.kind is Kind.IMAGE or entry.stands_for]
    assert pictures == [False] * (len(widths) - kept) + [True] * kept


def test_a_failed_result_holds_only_text(tmp_path):
    session = chat("claude")
    session.finish(session.start("screenshot"), [{"type": "text", "text": "It broke."}, picture(100)], failed=True)
    plan = planned(load(session, tmp_path))
    assert [finding.code for finding in plan.findings] == ["IMAGE_IN_ERROR"] and plan.history[-2].failed
    assert plan.history[-1].kind is Kind.NOTE and plan.history[-1].stands_for[0].kind is Kind.IMAGE


@every_policy
def test_an_input_over_the_target_s_limit_is_cut_and_keeps_its_result(tmp_path, policy):
    session = chat("codex")
    session.run(f"echo HEAD {noise(1, 2000)} TAIL", "the result")
    conversation = load(session, tmp_path)
    plan = planned(conversation, policy=policy, input_chars=10_000)
    call, result = plan.history[-2:]
    assert call.chars < 10_000 < call.stands_for[0].chars and "HEAD" in call.text and "TAIL" in call.text
    assert "the result" in conversation.read(result) and [finding.code for finding in plan.findings] == ["LONG_INPUT"]
