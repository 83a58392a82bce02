"""A value or a file as people really type or save it means what a clean one does, or gets a message with the cause."""

import gzip
import json
import unicodedata
from pathlib import Path

import pytest

from ctxladder_core import Kind, read_session
from ctxladder_core.base.text import pattern_of, searchable
from tests.support.commands import spawn
from tests.support.faults import FAULTY, OTHER_BRANCH
from tests.support.machine import install
from tests.support.sessions import EARLIER, FIXTURES, chat, story, texts, write_json


@pytest.fixture
def session(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return install(home, story("claude", slice(3), cwd=str(tmp_path)), EARLIER)


@pytest.mark.parametrize(
    ("typed", "target"),
    [("Codex", "codex"), ("claude-code", "claude"), ("Claude Code", "claude"), ("md", "markdown"), ("pi\r", "pi")],
)
def test_an_agent_has_several_spellings(cli, session, typed, target):
    assert cli("report", session, "--to", typed, "--json").json["context"]["target"] == target
    assert len(cli("list", "--provider", "Claude-Code", "--json").json["sessions"]) == 1


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["export", "--to", "codx"], "`codex`"),
        (["export", "--bugdet", "80k"], "`--budget`"),
        (["export", "--Out=x"], "`--out`"),
        (["--treshold=0.5"], "`--threshold`"),
        (["plan", "check", "a", "--inventory", "b", "--jsno"], "`--json`"),
        (["list", "--provider", "gemeni"], "`gemini`"),
        (["demo", "quota-ot"], "`quota-out`"),
        (["Export", "last"], "`ctxladder export`"),
        (["export", "--budget", "50"], "`50k`, or `50%`"),
        (["export", "--window", "200"], "`200k`"),
        (["export", "--budget", "0.25"], "`25%`"),
        (["export", "--policy", "clasic"], "`classic`"),
        (["export", "codex"], "`--to codex`"),
        (["status", "--threshold", "80"], "`80%`"),
    ],
)
def test_a_slip_gets_a_suggestion(cli, session, words, meant):
    status, _, err = cli(*words)
    assert status == 2 and f"did you mean {meant}" in err


def test_a_share_may_be_a_percentage(cli, session):
    report = cli("report", session, "--budget", "25%", "--threshold", "70 %", "--json").json
    assert report["context"]["budgetTokens"] == report["context"]["windowTokens"] // 4
    assert report["gate"]["prepareAtRatio"] == 0.7
    assert cli("report", session, "--budget", "120%").status == 2


@pytest.mark.parametrize("dress", [str.upper, " {} ".format, "{}\r".format])
def test_an_id_is_found_as_it_was_copied(cli, session, dress):
    assert cli("status", dress(session.stem), "--json").json["session"]["id"] == session.stem
    for command in ("forget", "undo"):
        made = cli("export", session, "--json").json["sessionId"]
        assert cli(command, dress(made), "--json").json["sessionId"] == made
    leaf = read_session(FAULTY["stale-branch"]).longer_branch.leaf
    assert OTHER_BRANCH[-1] in cli("inventory", FAULTY["stale-branch"], "--leaf", dress(leaf)).out


def test_a_tilde_is_the_home_even_where_no_shell_expands_it(cli, home, session):
    assert cli("export", f"~/{session.relative_to(home)}", "--out=~/copy.jsonl", "--cwd=~").status == 0
    assert read_session(home / "copy.jsonl").cwd == str(home)
    (home / "inventory.json").write_bytes((FIXTURES / "plans/inventory.json").read_bytes())
    assert cli("report", session, "--inventory=~/inventory.json").status == 0


def test_the_name_of_a_markdown_file_chooses_markdown(cli, session):
    assert cli("export", session, "--out", "work.md").status == 0 and Path("work.md").read_text().startswith("# ")
    assert "--to markdown" in cli("export", session, "--to", "codex", "--out", "other.md").err
    assert not Path("other.md").exists()


@pytest.mark.parametrize(("out", "exists"), [("notes/", False), ("notes/", True), ("notes", True)])
def test_a_folder_gets_the_file_under_its_usual_name(cli, session, out, exists):
    if exists:
        Path("notes").mkdir()
    exported = cli("export", session, "--out", out, "--json").json
    assert [path.name for path in Path("notes").iterdir()] == [f"{exported['sessionId']}.jsonl"]


def test_a_dash_is_standard_output_and_standard_input(cli, tmp_path, session):
    status, out, err = cli("export", session, "--to", "codex", "--budget", "8k", "--out", "-")
    assert status == 0 and "codex resume" in err and [*tmp_path.iterdir()] == []
    (copy := tmp_path / "copy.jsonl").write_text(out)
    assert cli("recall", next(word for word in out.split("recall ")[1:] if word[:12].isalnum())[:12]).status == 0
    assert spawn("report", "-", "--json", input=out.encode()).json["session"]["id"] == read_session(copy).id
    assert cli("export", session, "--out", "-", "--json").code == "USAGE"
    assert spawn("gate", "-", input=b"{,}").err.startswith("ctxladder: standard input: not valid JSON")
    assert spawn("plan", "check", "-", "--inventory", "-", "--json", input=b"{}").code == "USAGE"


def test_our_own_inventory_can_be_given_back(cli, tmp_path, session):
    printed = cli("inventory", session, "--json").json
    saved = write_json(tmp_path / "inventory.json", printed)
    plan = {"schemaVersion": 1, "planId": "plan_keep", "inventory": printed["inventory"], "decisions": []}
    plan = write_json(tmp_path / "plan.json", plan)
    assert cli("inventory", saved, "--json").json == printed
    checked = [cli("plan", "check", plan, "--inventory", each, "--json") for each in (saved, session)]
    assert checked[0] == checked[1] and "status" in checked[0].json
    assert cli("report", session, "--inventory", saved, "--plan", plan).status == 0
    printed["units"][0]["tokens"] += 1
    assert "changed" in cli("inventory", write_json(saved, printed)).err


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
def test_rules_are_carried_in_any_usual_encoding(cli, tmp_path, session, encoding):
    (tmp_path / ".git").mkdir()
    (tmp_path / "CLAUDE.md").write_text("Never prune the café's vine.\r\n", encoding)
    carried = texts(read_session(cli("export", session, "--to", "codex", "--json").json["path"]), Kind.NOTE)
    assert any("Never prune the café's vine." in text for text in carried) and "\0" not in "".join(carried)


@pytest.mark.parametrize(("person", "model"), [("User", "Assistant"), ("human", "ai"), ("USER ", "model")])
def test_a_role_has_several_spellings(tmp_path, person, model):
    path = write_json(tmp_path / "list.json", [{"role": person, "content": "Hi"}, {"role": model, "content": "Ho"}])
    assert [entry.kind for entry in read_session(path).entries] == [Kind.PROMPT, Kind.REPLY]


_LIST = json.dumps([{"role": "user", "content": "Hi"}], indent=1)


@pytest.mark.parametrize(
    ("command", "data", "cause"),
    [
        ("report", gzip.compress(_LIST.encode(), mtime=0), "compressed with gzip"),
        ("gate", gzip.compress(b"{}", mtime=0), "compressed with gzip"),
        ("inventory", gzip.compress(b"{}", mtime=0), "compressed with gzip"),
        ("report", _LIST.replace("}", "},").encode(), "trailing comma on line 5"),
        ("report", b'[{"role": "user", "content": "Hi",}]', "trailing comma on line 1"),
        ("report", b'{"role": "user", "content": "Hi"},\n' * 2, "trailing comma on line 1"),
        ("gate", b'{\n"worker": 1,\n}', "trailing comma on line 2"),
        ("report", _LIST.encode("utf-16"), "saved as UTF-16"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_file_that_cannot_be_read_is_blamed_for_its_real_fault(cli, tmp_path, command, data, cause):
    (path := tmp_path / "input").write_bytes(data)
    status, _, err = cli(command, path)
    assert status == 2 and cause in err and ("UTF-8" in err) == ("UTF" in cause)


_SPELLINGS = [
    ("don't", "don’t"),
    ("don’t", "don't"),
    ('a "draft" plan', "a “draft” plan"),
    ("café", unicodedata.normalize("NFD", "café")),
    (unicodedata.normalize("NFD", "Ångström"), "ångström"),
]


@pytest.mark.parametrize(("query", "said"), _SPELLINGS)
def test_a_search_finds_other_quotes_and_accents(cli, tmp_path, query, said):
    (session := chat("claude")).prompt(text := f"Please {said} today.")
    (match,) = cli("search", "--in", session.save(tmp_path, EARLIER), query, "--json").json["matches"]
    assert searchable(match["text"]) == searchable(text)
    assert pattern_of(query).search(text)[0] == said and searchable(query) in searchable(text)
