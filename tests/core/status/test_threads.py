"""A session and its exports are one thread; and which work a person means who names none."""

import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from ctxladder_core import read_session
from ctxladder_core.usecases.project import locate_session
from tests.support.machine import install
from tests.support.sessions import FIXTURES, RECORDERS, export
from tests.support.work import back, begin, fine, full, out, work_on


def heads(cli):
    return {row["session"]["path"] for row in cli("list", "--json").json["sessions"] if row["thread"]["head"]}


def play(home, project, steps):
    """`a>b` exports a session as another, `a+` has an answer in it, `a?` only a refused prompt, and `a-` deletes it."""
    paths = {"a": str(begin(home, project, "claude"))}
    for step in steps.split():
        if ">" in step:
            paths[step[2]] = export(paths[step[0]], to="codex" if step[2] in "bd" else "claude").path
        elif "-" in step:
            Path(paths[step[0]]).unlink()
        else:
            work_on(paths[step[0]], fine if "+" in step else out)
    return paths


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("", "a"),
        ("a>b", "b"),
        ("a>b a>c", "c"),
        ("a>b a+", "a"),
        ("a>b a?", "a"),
        ("a>b a+ a>c", "c"),
        ("a>b b+", "b"),
        ("a>b b+ a?", "b"),
        ("a>b b+ a>c", "b"),
        ("a>b a>c b+", "b"),
        ("a>b b? a+", "a"),
        ("a>b b+ b>c", "c"),
        ("a>b b+ b>c c+ b-", "c"),
        ("a>b b+ b>c a-", "c"),
        ("a>b b+ a+", "ab"),
        ("a>b a>c b+ c+", "bc"),
        ("a>b a>c b+ c+ a-", "bc"),
        ("a>b b+ a+ a>c", "bc"),
        ("a>b b+ b>c c+ b+", "bc"),
    ],
)
def test_the_head_is_where_the_work_is(cli, home, project, steps, expected):
    paths = play(home, project, steps)
    rows = cli("list", "--json").json["sessions"]
    assert {row["thread"]["id"] for row in rows} == {Path(paths["a"]).stem}
    assert heads(cli) == {paths[name] for name in expected}
    assert all((row["verdict"] == "diverged") == (row["thread"]["head"] and len(expected) > 1) for row in rows)
    for row in rows:
        assert cli("status", row["session"]["path"], "--json").json | {"pressure": 0} == row | {"pressure": 0}


@pytest.mark.parametrize("seed", range(8))
def test_no_answer_is_ever_missing_from_every_head(cli, home, project, seed):
    chance, paths, answers = random.Random(seed), [str(begin(home, project, "claude"))], []
    for step in range(7):
        if chance.random() < 0.5:
            paths.append(export(chance.choice(paths), to=chance.choice(list(RECORDERS))).path)
        else:
            answers.append(f"answer-{step}")
            work_on(chance.choice(paths), lambda session: session.say(answers[-1]))
    held = "".join(Path(path).read_text() for path in heads(cli))
    assert [answer for answer in answers if answer not in held] == []


def test_a_list_has_a_row_for_each_thread_and_unfolds(cli, home, project):
    play(home, project, "a>b b+ b>c")
    assert [line.count("Fix the retry") for line in cli("list").out.splitlines()[1:-1]] == [1]
    assert "claude → codex → claude" in cli("list").out and "(from" not in cli("list").out
    assert cli("list", "--all").out.count("↳ Fix the retry") == 2


@pytest.mark.parametrize("release", ["1fa3856", "ca9131d"])
def test_the_exports_of_earlier_releases_join_their_threads(cli, home, release):
    placed = []
    for name in ("source", "export"):
        session = read_session(FIXTURES / f"released/{release}/{name}.jsonl")
        inside = (
            ".claude/projects/p/"
            if session.provider == "claude"
            else ".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-"
        )
        (path := home / f"{inside}{session.id}.jsonl").parent.mkdir(parents=True, exist_ok=True)
        placed.append(shutil.copy(session.path, path))
    assert heads(cli) == {str(placed[1])}
    work_on(placed[0])
    assert heads(cli) == {str(placed[0])}
    work_on(placed[1])
    assert heads(cli) == set(map(str, placed))


@pytest.mark.parametrize("choice", [0, 1], ids=["the original", "the export"])
def test_of_two_that_have_gone_on_the_person_chooses_once_and_may_think_again(cli, home, project, choice):
    paths = list(play(home, project, "a>b b+ a+").values())
    ids = [read_session(path).id for path in paths]
    mine, other = ids[choice], ids[1 - choice]
    for command in ("go", "export"):
        refused = cli(command, "--json")
        assert refused.code == "AMBIGUOUS" and all(each in refused.out for each in ids)
    assert cli("status", mine).out.endswith("ctxladder go\n")

    chosen = cli("go", mine, "--budget", "20k", "--json").json
    assert chosen["fromSessionId"] == mine and other in str(chosen["findings"])
    again = cli("go", "--json").json
    assert (again["sessionId"], again["findings"]) == (chosen["sessionId"], [])
    assert cli("status", other, "--json").json["verdict"] == "set aside"
    assert cli("go", other, "--json").json["sessionId"] == other
    work_on(paths[1 - choice])
    assert cli("go", "--json").code == "AMBIGUOUS"


def greeting(home, project, minutes):
    (session := RECORDERS["claude"]("greeting", str(project))).prompt("hi")
    session.records += [{"type": "api-request-blob", "sessionId": session.id, "text": "x" * 20_000}] * 10
    session.say("Hello.")
    return install(home, session, datetime.now(UTC) - timedelta(minutes=minutes))


def by_a_script(session):
    for record in session.records:
        record["entrypoint"] = "sdk-cli"
    fine(session)


@pytest.mark.parametrize(
    ("first", "later", "meant"),
    [
        (out, "hi", "first"),
        (full, "hi", "first"),
        (back, by_a_script, "first"),
        (fine, by_a_script, "first"),
        (fine, fine, "later"),
        (fine, full, "later"),
        (full, fine, None),
        (full, full, None),
    ],
)
def test_work_in_trouble_goes_before_a_greeting_or_a_script(cli, home, project, first, later, meant):
    paths = {"first": begin(home, project, "claude", first, minutes=30)}
    paths["later"] = greeting(home, project, 5) if later == "hi" else begin(home, project, "claude", later, minutes=5)
    going = cli("go", "--dry-run", "--to", "codex", "--json").json
    if meant:
        assert going["fromSessionId"] == paths[meant].stem and locate_session("last") == paths[meant]
    else:
        assert going["error"]["code"] == cli("export", "--json").code == "AMBIGUOUS"


def test_a_bare_export_takes_the_source_again_and_keeps_its_agent(cli, home, project):
    source = begin(home, project, "claude", out)
    for _ in range(2):
        exported = cli("export", "--json").json
        assert read_session(exported["path"]).lineage.source_id == source.stem
        assert exported["context"]["target"] == "claude" and "ctxladder go" in str(exported["findings"])


def test_it_never_looks_above_the_repository(cli, home, project, monkeypatch):
    source = begin(home, project, "claude")
    (inner := project / "vendor/library/src").mkdir(parents=True)
    monkeypatch.chdir(inner)
    assert cli("go", "--json").json["sessionId"] == source.stem
    (inner.parent / ".git").mkdir()
    assert cli("go", "--json").code == "NOT_FOUND"
