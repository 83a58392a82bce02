"""The top lines and the advice, for each state that a session can be in."""

from datetime import timedelta

import pytest

from ctxladder_core import Options
from ctxladder_core.base.progress import no_progress
from ctxladder_core.base.text import rounded
from ctxladder_core.usecases.workbench import Workbench
from ctxladder_tui.inspector.advice import advice
from ctxladder_tui.inspector.verdict import verdict_strip
from tests.support.home import here
from tests.support.sessions import EARLIER, NOW, chat, story


def _out(session):
    session.hit_limit(NOW)


def _open_call(session):
    session.start("deploy")


def _long(session):
    session.run("cat log", "word " * 5_000)
    session.say("Read.")


def _nothing(session):
    pass


@pytest.mark.parametrize(
    ("event", "idle", "options", "urgency", "step", "trouble"),
    [
        (_nothing, EARLIER, {}, "none", "nothing", "All is well"),
        (_nothing, EARLIER, {"threshold": 0.01}, "move", "go", "Context nearly full"),
        (_out, EARLIER, {}, "move", "go", "Out of quota until"),
        (_out, EARLIER, {"to": "claude"}, "mend", "choose-target", "Out of quota until"),
        (_open_call, NOW, {}, "wait", "reconcile", "A turn is running"),
        (_open_call, NOW - timedelta(hours=1), {}, "mend", "reconcile", "Cut off in mid-call"),
        (_open_call, NOW - timedelta(hours=1), {"threshold": 0.01}, "mend", "reconcile", "Context nearly full"),
        (_long, EARLIER, {"budget": 1_000, "policy": "classic"}, "mend", "raise-budget", "Cannot be exported yet"),
        (_long, EARLIER, {"budget": 1_000, "allow_source_turns": True}, "mend", "shrink-here", "Cannot be exported"),
        (_nothing, EARLIER, {"plan": "{}"}, "mend", "mend-plan", "Cannot be exported yet"),
    ],
)
def test_the_advice_follows_what_must_be_done_and_is_whole_at_80_columns(
    tmp_path, event, idle, options, urgency, step, trouble
):
    event(session := chat("claude"))
    view = Workbench(session.save(tmp_path, idle), Options(**options), here(), lambda: NOW).first_view(no_progress)
    strip = verdict_strip(view, "", 78).plain
    assert (view.advice.urgency, view.advice.step) == (urgency, step)
    assert trouble in strip.splitlines()[0] and "…" not in strip
    assert view.report.gate.state in strip and view.report.context.kind in strip


def words_on(session, folder, **options):
    view = Workbench(session.save(folder, EARLIER), Options(**options), here(), lambda: NOW).first_view(no_progress)
    return f"{verdict_strip(view, '', 78).plain}\n{advice(view).plain}"


def test_an_estimated_share_beside_reported_tokens_says_why(tmp_path):
    said = words_on(chat("claude"), tmp_path)
    assert "tokens, reported · 200k window, assumed" in said
    assert "reported the tokens, but the window is assumed, so the share is an estimate (ESTIMATED)" in said


@pytest.mark.parametrize(("event", "words"), [(_nothing, "window has room"), (_out, "window is not the trouble")])
def test_the_gate_gives_no_comfort_to_a_session_that_is_stuck(tmp_path, event, words):
    event(session := chat("claude"))
    assert f"{words} (NOT_REQUIRED)" in words_on(session, tmp_path)


def test_a_history_that_is_larger_than_the_window_holds_says_why(tmp_path):
    (session := story("codex")).compact("Done.")
    assert "the export starts from all that it replaced" in words_on(session, tmp_path, to="claude")


@pytest.mark.parametrize(
    ("options", "after"),
    [
        ({}, "an export would be no smaller"),
        ({"to": "codex"}, "if exported to Codex"),
        ({"to": "markdown"}, "tokens, as Markdown"),
        ({"plan": "{}"}, "no export can be made yet"),
    ],
)
def test_the_second_bar_promises_only_what_an_export_would_do(tmp_path, options, after):
    assert after in words_on(chat("claude"), tmp_path, **options).splitlines()[2]


@pytest.mark.parametrize(
    ("tokens", "text"),
    [(999, "999"), (1_000, "1k"), (2_140, "2.1k"), (9_990, "10k"), (999_499, "999k"), (999_500, "1M")],
)
def test_a_rounded_figure_has_at_most_four_characters(tokens, text):
    assert rounded(tokens) == text
