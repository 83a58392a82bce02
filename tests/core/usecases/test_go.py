"""What `go` decides, through the command without a terminal, which starts nothing."""

import json
import shlex
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ctxladder_core import Kind, read_session
from ctxladder_core.conversation.model import CARRY_ON
from ctxladder_core.usecases.project import locate_session
from tests.support import opencode
from tests.support.home import agent_here
from tests.support.machine import configure, put_on_the_path
from tests.support.sessions import export, texts
from tests.support.settings import write_files
from tests.support.work import (
    back,
    begin,
    cut_off,
    error,
    files_in,
    fine,
    full,
    mark_as_open,
    out,
    out_for,
    unanswered,
    work_on,
)  # fmt: skip

EMPTY_TEXT = error('API Error: 400 {"error":{"message":"text content blocks must be non-empty"}}')
NO_LOGIN = error("Invalid API key · Please run /login")


@pytest.fixture
def go(cli):
    def run(*words):
        result = cli("go", *words, "--json")
        assert result.status == 0, result.out
        return result.json

    return run


@pytest.fixture
def used(home, project):
    """Codex has a session here already."""
    return begin(home, home, "codex", title="Something else", minutes=600)


def codes(going):
    return [finding["code"] for finding in going["findings"]]


def interrupted(session):
    session.user([{"type": "text", "text": "[Request interrupted by user]"}])


def having_used(percent):
    return lambda session: session.use_quota(percent, datetime.now(UTC))


@pytest.mark.parametrize(
    ("client", "events", "action", "agent", "has_a_prompt"),
    [
        ("claude", [fine], "resume", "claude", False),
        ("codex", [fine], "resume", "codex", False),
        ("codex", [fine, having_used(95)], "resume", "codex", False),
        ("claude", [back], "resume", "claude", True),
        ("claude", [unanswered], "resume", "claude", True),
        ("claude", [interrupted], "resume", "claude", False),
        ("claude", [cut_off], "resume", "claude", False),
        ("claude", [error("API Error: 529 Overloaded")], "resume", "claude", True),
        ("claude", [NO_LOGIN], "resume", "claude", False),
        ("claude", [full], "export", "claude", False),
        ("claude", [full, back], "export", "claude", True),
        ("codex", [full], "export", "codex", False),
        ("claude", [EMPTY_TEXT], "export", "claude", True),
        ("claude", [out], "export", "codex", True),
        ("claude", [full, out], "export", "codex", True),
        ("claude", [error("Credit balance is too low")], "export", "codex", True),
    ],
)
def test_the_first_row_that_applies_wins(go, home, project, used, client, events, action, agent, has_a_prompt):
    source, before = read_session(begin(home, project, client, *events)), files_in(home)
    assert go("--dry-run")["action"] == action and files_in(home) == before
    going = go()
    assert (going["action"], going["agent"], going["cwd"]) == (action, agent, str(project))
    (command,) = going["commands"]
    assert command[0] == agent and going["sessionId"] in command
    assert (command[-2:] == ["--", CARRY_ON]) == has_a_prompt
    assert (files_in(home) == before) == (going["sessionId"] == source.id) == (action == "resume")
    assert going["fromSessionId"] == (source.id if action == "export" else None)


@pytest.mark.parametrize("to", ["claude", "codex", "pi", "gemini", "opencode", "opencode1"])
@pytest.mark.parametrize("flags", [[], ["--budget", "20k"]])
def test_running_it_twice_makes_no_second_copy(go, home, project, monkeypatch, to, flags):
    put_on_the_path(home, monkeypatch, "pi", "gemini", "opencode")
    begin(home, project, "claude", full, out)
    first, written = go("--to", to, *flags), files_in(home)
    for second in (go("--to", to, *flags), *([] if to in ("claude", "opencode1") else [go()])):
        assert (first["action"], second["action"]) == ("export", "resume") and files_in(home) == written
        assert (second["sessionId"], second["commands"]) == (first["sessionId"], first["commands"])


def test_other_choices_or_a_later_turn_make_another_copy(go, home, project, used):
    source = begin(home, project, "claude", out)
    first, smaller = go(), go("--budget", "20k")
    assert (smaller["action"], smaller["agent"], smaller["fromSessionId"]) == ("export", "codex", source.stem)
    work_on(source, out, prompt="And the docs.")
    third = go()
    assert len({each["sessionId"] for each in (first, smaller, third)}) == 3
    assert "And the docs." in texts(read_session(locate_session(third["sessionId"])), Kind.PROMPT)


@pytest.mark.posix
def test_an_export_that_lacks_a_later_denial_is_written_again(go, home, project):
    begin(home, project, "claude", out)
    first = go("--to", "pi")
    write_files(project, {".claude/settings.json": '{"permissions": {"deny": ["Read(./.env)"]}}'})
    second = go("--to", "pi")
    assert first["sessionId"] != second["sessionId"] == go("--to", "pi")["sessionId"]


def test_another_branch_is_exported_once(go, home, project):
    source = begin(home, project, "claude")
    leaf = json.loads(source.read_text().splitlines()[3])["uuid"]
    assert [go(source, "--leaf", leaf)["action"] for _ in range(2)] == ["export", "resume"]


def test_an_export_that_was_never_opened_neither_takes_over_nor_counts_as_use(cli, go, home, project):
    elsewhere = begin(home, home, "claude", title="Elsewhere", minutes=90)
    export(elsewhere, to="codex")
    export(source := begin(home, project, "claude"), to="pi")
    assert go()["sessionId"] == source.stem, "Pi is not installed"
    work_on(source, out)
    assert cli("go", "--json").code == "NEEDS_CHOICE"


def test_it_does_not_go_home_to_an_agent_that_is_signed_out(go, home, project, monkeypatch):
    put_on_the_path(home, monkeypatch, "claude", script="exit 1")
    work_on(export(begin(home, project, "claude", NO_LOGIN), to="codex").path, full)
    assert (going := go())["agent"] == "codex" and going["action"] == "export"


def test_a_turn_that_runs_in_the_original_holds_up_the_head(cli, home, project):
    work_on(export(source := begin(home, project, "claude", back), to="codex").path, fine, out)
    mark_as_open(home, source, "busy")
    assert cli("go", "--json").code == "SESSION_BUSY"


def edit(session):
    session.edit("/srv/queue.py", "a", "b")
    session.say("The queue retries seven times now.")


def in_plan_mode(session):
    session.records[-1]["permissionMode"] = "plan"


@pytest.mark.parametrize(
    ("at_home", "away", "action", "agent"),
    [
        (back, fine, "resume", "codex"),
        (back, out, "export", "claude"),
        (back, full, "export", "claude"),
        (back, NO_LOGIN, "export", "claude"),
        (out, full, "export", "codex"),
        (out_for(7200), out, "wait", "codex"),
        (out_for(1800), out, "wait", "claude"),
    ],
)
def test_work_that_is_away_comes_home_once_it_cannot_go_on(go, home, project, at_home, away, action, agent):
    source = begin(home, project, "claude", at_home)
    head = work_on(export(source, to="codex").path, edit, away)
    for going in (go("--dry-run"), go(source.stem, "--dry-run"), go(head)):
        assert (going["action"], going["agent"]) == (action, agent)
        assert ("`--to claude` takes the work back" in going["reason"]) == (action == "resume")
        assert bool(going["resetsAt"]) == (action == "wait") != bool(going["commands"])


def test_at_home_it_has_its_model_its_mode_its_own_calls_and_word_of_what_was_done(go, home, project):
    source = begin(home, project, "claude", in_plan_mode, back)
    work_on(export(source, to="codex").path, edit, out)
    going = go()
    assert {"--model=claude-opus-4-6", "--permission-mode=plan"} <= {*going["commands"][0]}
    session = read_session(locate_session(going["sessionId"]))
    calls = [entry for entry in session.entries if entry.kind is Kind.CALL]
    assert (calls[0].tool, json.loads(session.read(calls[0]))) == ("Bash", {"command": "make test"})
    note = texts(session, Kind.NOTE)[-1].partition("Meanwhile Codex went on")[2]
    assert "/srv/queue.py" in note and "retries seven times" in note and "did not finish" in note


def test_an_untouched_export_gives_way_to_the_original_when_the_person_names_its_agent(go, home, project):
    source = begin(home, project, "claude", back)
    export(source, to="codex")
    assert "`--to claude`" in go()["reason"]
    assert go("--to", "claude")["sessionId"] == source.stem


def test_a_period_that_is_used_up_counts_before_any_request_is_refused(go, home, project):
    spent = begin(home, home, "codex", fine, having_used(100), title="Elsewhere")
    begin(home, project, "claude", out)
    assert go()["action"] == go(spent)["action"] == "wait"


def test_the_originals_limit_holds_at_home_as_it_did_when_the_work_left(go, home, project):
    source = begin(home, project, "claude", out)
    begin(home, home, "claude", title="With another login", minutes=5)
    work_on(export(source, to="codex").path, fine, out)
    assert (going := go())["action"] == "wait" and "`--to claude` tries it" in going["reason"]


def test_a_limit_in_another_session_of_the_account_counts(go, home, project, used):
    calm = begin(home, project, "claude", minutes=30)
    begin(home, home, "claude", out, title="Elsewhere")
    assert (going := go(calm.stem))["agent"] == "codex" and going["action"] == "export"


@pytest.mark.parametrize(
    ("programs", "order", "signed_out", "agent"),
    [
        (("codex", "pi"), '["pi", "codex"]', (), "pi"),
        (("codex", "pi"), '["codex", "pi"]', (), "codex"),
        (("pi",), '["codex", "pi"]', (), "pi"),
        (("codex", "pi"), '["codex", "pi"]', ("codex",), "pi"),
        (("codex",), '["codex"]', ("codex",), None),
    ],
)
def test_it_moves_to_the_first_that_is_installed_and_signed_in(
    go, home, project, monkeypatch, programs, order, signed_out, agent
):
    next(home.glob("bin/codex*")).unlink()
    put_on_the_path(home, monkeypatch, *programs)
    put_on_the_path(home, monkeypatch, *signed_out, script="echo sk-secret && exit 1")
    configure(home, f"order = {order}")
    begin(home, project, "claude", out)
    going = go()
    assert (going["action"], going["agent"]) == (("export", agent) if agent else ("wait", "claude"))
    assert ("Codex is not signed in" in going["reason"]) == (agent is None) and "sk-secret" not in json.dumps(going)


def test_nothing_goes_to_an_agent_that_was_never_used_or_chosen(cli, go, home, project):
    begin(home, project, "claude", out)
    before, refused = files_in(home), cli("go", "--json")
    assert (refused.status, refused.code) == (1, "NEEDS_CHOICE") and "--to codex" in refused.out
    assert "NOT_CHOSEN" in codes(dry := go("--dry-run")) and dry["sessionId"] is None and files_in(home) == before
    assert go("--to", "codex")["action"] == "export"


def test_wait_goes_on_once_the_quota_is_back(go, home, project):
    source = work_on(begin(home, project, "claude"), out_for(2))
    assert (going := go("--wait"))["action"] == "resume" and going["sessionId"] == source.stem


def test_what_needs_a_yes_is_refused_without_a_terminal(cli, go, home, project, used):
    begin(home, project, "claude", cut_off)
    write_files(project, {".claude/settings.json": '{"permissions": {"deny": ["Bash(git push *)"]}}'})
    before = files_in(home)
    assert cli("go", "--to", "codex", "--allow-wider", "--json").code == "UNKNOWN_EFFECT"
    assert cli("go", "--to", "codex", "--reconciled", "--json").code == "PERMISSIONS_WIDER"
    assert files_in(home) == before
    assert CARRY_ON not in go("--to", "codex", "--reconciled", "--allow-wider")["commands"][0]
    assert not (home / "data/ctxladder/allowed-wider").exists()


@pytest.mark.parametrize(
    ("marker", "event", "minutes", "flags", "is_refused"),
    [
        ("none", unanswered, 0, [], True),
        ("none", unanswered, 0, ["--reconciled"], False),
        ("none", unanswered, 10, [], False),
        ("busy", fine, 10, ["--reconciled"], True),
        ("waiting", cut_off, 60, [], True),
        ("busy", unanswered, 10, ["--to", "codex"], True),
        ("idle", unanswered, 0, [], False),
        (None, unanswered, 0, ["--to", "codex"], False),  # The marker of a client that was killed.
    ],
)
def test_a_turn_is_running_by_the_marker_or_else_by_the_files_end(
    cli, home, project, marker, event, minutes, flags, is_refused
):
    source = begin(home, project, "claude", event, minutes=minutes)
    if marker != "none":
        mark_as_open(home, source, marker)
    assert cli("go", *flags, "--json").json.get("error", {}).get("code") == ("SESSION_BUSY" if is_refused else None)


@pytest.mark.parametrize(("event", "is_refused"), [(cut_off, True), (back, False)])
def test_codex_is_open_while_its_lock_is_held(cli, go, home, project, event, is_refused):
    session = read_session(begin(home, project, "codex", event, minutes=60))
    (home / ".codex/thread-writer-locks").mkdir()
    with (home / f".codex/thread-writer-locks/{session.id}.lock").open("w") as lock:
        fcntl = pytest.importorskip("fcntl")
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_refused:
            assert cli("go", "--json").code == "SESSION_BUSY"
        else:
            assert codes(going := go()) == ["SESSION_OPEN"] and CARRY_ON not in going["commands"][0]
    assert codes(go()) == []


def test_it_says_so_if_claude_will_continue_the_original(go, home, project, used):
    source = begin(home, project, "claude", out)
    assert "WILL_CONTINUE" not in codes(go("--dry-run"))
    mark_as_open(home, source, "idle")
    assert "WILL_CONTINUE" in codes(go()) and "WILL_CONTINUE" in codes(go())


def test_a_prompt_that_the_original_got_later_is_not_dropped_silently(go, home, project):
    source = begin(home, project, "claude", out)
    work_on(export(source, to="codex").path)
    work_on(source, out, prompt="Use nine retries.")
    going = go()
    assert going["agent"] == "codex" and "PROMPT_LEFT_BEHIND" in codes(going)
    work_on(locate_session(going["sessionId"]))
    assert codes(go()) == [], "the person has gone on since"


@pytest.mark.parametrize(("prompt", "expected"), [("Use nine retries.", ["PROMPT_LEFT_BEHIND"]), (CARRY_ON, [])])
def test_nor_is_one_that_an_export_got_in_vain(go, home, project, prompt, expected):
    source = begin(home, project, "claude", back)
    work_on(export(source, to="codex").path, out, prompt=prompt)
    work_on(source, prompt=None)
    assert codes(go()) == expected


def test_a_copy_that_no_agent_lists_is_exported_and_not_resumed(go, home, project, tmp_path):
    copy = shutil.move(begin(home, project, "claude"), tmp_path)
    assert (first := go(copy))["action"] == "export" and go(copy)["sessionId"] == first["sessionId"]


def test_a_session_in_a_database_resumes_without_an_import(go, home, project):
    opencode.recorded_database(home, 2)
    location = min(agent_here("opencode").listings(), key=lambda each: each.modified_ns)
    assert go(location.id, "--reconciled")["commands"][0][:3] == ["opencode", "--session", location.id]


@pytest.mark.posix
def test_without_a_terminal_it_prints_a_command_that_a_shell_reads_back(cli, go, home, monkeypatch):
    (project := home / "it's $(here)").mkdir()
    monkeypatch.chdir(project)
    put_on_the_path(home, monkeypatch, "claude")
    begin(home, project, "claude", back, title="[b]\x1b[2Jqueue")
    said, going = cli("go").out, go()
    assert "\x1b" not in said and said.splitlines()[0].endswith("queue: Quota is back. It resumes in Claude Code.")
    path = f"PATH={going['env']['PATH']}"
    assert shlex.split(said.splitlines()[-1]) == ["cd", str(project), "&&", path, *going["commands"][0]]
    assert Path(going["env"]["PATH"].split(":")[-1], "ctxladder").is_file()


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--auto"], "--stay"),
        (["--stay", "--auto"], "config.toml"),
        (["--to", "markdown"], "ctxladder export"),
        (["--to", "claude:work"], "config.toml"),
        (["--out", "-"], "ctxladder export"),
    ],
)
def test_flags_that_cannot_work_say_what_would(cli, home, project, words, named):
    begin(home, project, "claude")
    assert (result := cli("go", *words)).status == 2 and named in result.err


def test_a_chosen_way_home_warns_of_the_limit_that_the_work_left(go, home, project):
    """Even if another session has been answered since, as the list of sessions does."""
    away = export(begin(home, project, "claude", out), to="codex")
    begin(home, home, "claude", title="Elsewhere", minutes=5)
    work_on(away.path)
    going = go("--to", "claude")
    assert going["reason"] == "The work goes home to Claude Code." and codes(going).count("QUOTA_OUT") == 1
