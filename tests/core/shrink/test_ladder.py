from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxladder_core import Kind, Options, inspect_session, plan_conversation_context, read_session, target_for
from ctxladder_core.conversation.activity import turn_starts
from ctxladder_core.conversation.work import SHORT_REQUEST
from ctxladder_demo.story import TURNS
from tests.support.api_rules import check_file
from tests.support.histories import check_invariants, random_session, shrink
from tests.support.sessions import CLIENTS, chat, export, load, story

every_client = pytest.mark.parametrize("client", CLIENTS)
cases = given(seed=st.integers(0, 10**6), share=st.floats(0.005, 1.1), to=st.sampled_from(CLIENTS))
MARKER_TOKENS = 50


def case(factory, seed, share, to):
    conversation = load(random_session(seed), factory.mktemp("case"))
    return conversation, max(1, int(shrink(conversation, 10**9, "classic", to).tokens_before * share))


def bodies(conversation, plan, kind=None):
    return [conversation.read(entry) for entry in plan.history if kind in (None, entry.kind)]


@pytest.mark.parametrize("policy", ["classic", "careful"])
@settings(max_examples=80)
@cases
def test_the_invariants_hold_and_only_the_rule_refuses(tmp_path_factory, policy, seed, share, to):
    conversation, budget = case(tmp_path_factory, seed, share, to)
    plan = shrink(conversation, budget, policy, to)
    check_invariants(plan)
    again = shrink(conversation, budget, policy, to)
    assert (plan.history, plan.steps) == (again.history, again.steps), "the ladder is deterministic"
    costs, starts = plan.unshrunk_costs, turn_starts(plan.unshrunk)
    prompts = [cost for entry, cost in zip(plan.unshrunk, costs, strict=True) if entry.kind is Kind.PROMPT]
    least = sum(costs[starts[-1] :]) if policy == "classic" and starts else sum(prompts[-1:])
    if plan.kind == "unfittable":
        assert least + MARKER_TOKENS > budget
    elif policy == "careful" and sum(prompts) + 2 * MARKER_TOKENS <= budget * 0.7:
        alone = [entry for entry in plan.unshrunk if entry.kind is Kind.PROMPT and entry.chars >= SHORT_REQUEST]
        assert set(alone) <= set(plan.history), "only a short prompt may go, with the reply that it leans on"


@pytest.mark.parametrize("policy", ["classic", "careful"])
@cases
def test_an_export_is_valid_and_shrinking_it_again_changes_nothing(tmp_path_factory, policy, seed, share, to):
    conversation, budget = case(tmp_path_factory, seed, share, to)
    if shrink(conversation, budget, policy, to).kind != "unfittable":
        exported = export(conversation.path, to=to, budget=budget, policy=policy)
        check_file(to, Path(exported.path))
        options = Options(budget=budget, policy=policy, expects_project=False)
        again = inspect_session(read_session(exported.path), options).report
        assert again.context.tokens_after == again.context.tokens_before
        assert again.context.kind in ("ready", "existing-compaction") and again.findings == ()


def test_an_export_with_no_reply_in_it_is_still_counted_for_its_model(tmp_path):
    session = chat("claude")
    session.compact("The summary.")
    conversation = load(session, tmp_path)
    assert read_session(export(conversation.path).path).model == conversation.model == "claude-opus-4-6"


def test_the_library_allows_source_turns_by_default(tmp_path):
    conversation = load(story("claude"), tmp_path)
    assert plan_conversation_context(conversation, target_for(conversation), 20_000).kind == "requires-compaction"


def test_a_real_summary_that_quotes_a_notice_is_used_and_a_later_rejected_one_is_not(tmp_path):
    session = chat("claude")
    session.compact("The work stopped at: You've hit your limit.")
    session.prompt("third prompt")
    session.compact("You're close to your usage limit")
    conversation = load(session, tmp_path)
    plan = shrink(conversation, 10_000, "classic")
    summary, prompt = bodies(conversation, plan)
    assert plan.kind == "raw-history" and "The work stopped" in summary and prompt == "third prompt"


@every_client
def test_classic_clears_the_oldest_results_and_stops_as_soon_as_it_fits(tmp_path, client):
    conversation = load(story(client), tmp_path)
    plan = shrink(conversation, shrink(conversation, 10**9, "classic").tokens_before - 5_000, "classic")
    assert [step.rung for step in plan.steps] == ["strip-compactions", "clear-old-results"]
    *earlier, last = plan.steps[1].changes
    assert plan.tokens_after + last.tokens_before - last.tokens_after > plan.budget_tokens
    assert all(change.before[0].number < last.before[0].number for change in earlier)
    assert f"{last.before[0].chars:,} characters" in last.after.text and len(last.after.text) < 120


@every_client
def test_classic_drops_whole_turns_behind_an_index_and_leaves_the_last_three_alone(tmp_path, client):
    conversation = load(story(client), tmp_path)
    plan = shrink(conversation, 70_000, "classic")
    marker, *rest = plan.history
    assert marker.kind is Kind.MARKER and TURNS[0][0][:40] in marker.text
    assert rest[0].kind is Kind.PROMPT and rest == list(plan.unshrunk[-len(rest) :])
