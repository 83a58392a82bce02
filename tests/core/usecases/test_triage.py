from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from ctxladder_core import InputError, inspect_session, list_sessions, locate_session, read_session
from ctxladder_core.agents import agent_class
from ctxladder_core.usecases.sessions import open_session
from ctxladder_core.usecases.triage import TriageTable
from ctxladder_demo.recorders import ClaudeRecorder
from ctxladder_demo.story import tell
from tests.support.home import here
from tests.support.machine import install, populate
from tests.support.sessions import (
    CLIENTS,
    EARLIER,
    NOW,
    RECORDED,
    chat,
    export,
    load,
    recorded,
    status_now,
    story,
    texts,
)


def test_recent_trouble_comes_first_and_old_trouble_after_recent_calm(home):
    sessions = populate(home)
    assert [row.session.id for row in list_sessions(NOW)] == [session.id for session in sessions]


def _refuse(session):
    session.prompt("Go on.")
    session.refuse("The encrypted content could not be verified.", "invalid_encrypted_content")


def _grow(session):
    session.prompt("Read the log.")
    session.run("cat log", "x" * 450_000)
    session.say("Read.")


@pytest.mark.parametrize(
    ("events", "verdict", "is_trouble", "wants_export"),
    [
        ([], "fine", False, False),
        ([lambda session: session.use_quota(89, NOW)], "fine", False, False),
        ([lambda session: session.use_quota(98, NOW)], "quota low", True, True),
        ([lambda session: session.use_quota(98, NOW - timedelta(hours=4))], "fine", False, False),
        ([_grow], "filling up", False, False),
        ([_grow, _grow], "full: ready", True, True),
        ([_grow, _grow, lambda session: session.hit_limit(NOW)], "quota out", True, True),
        ([lambda session: (session.prompt("Deploy."), session.start("deploy"))], "open call", True, False),
        ([_grow, _grow, _refuse], "refused", True, True),
    ],
)
def test_the_verdict_is_the_most_pressing_thing(tmp_path, events, verdict, is_trouble, wants_export):
    session = chat("codex")
    for event in events:
        event(session)
    row = status_now(load(session, tmp_path)).row()
    assert (row.to_json()["verdict"], row.standing.is_trouble, row.standing.wants_export) == (
        verdict,
        is_trouble,
        wants_export,
    )


def test_a_refused_request_leads_the_list_with_its_reason(cli, home):
    populate(home, now := datetime.now(UTC) - timedelta(days=1))
    _refuse(session := chat("codex"))
    install(home, session, now)
    _, first, reason, *_ = cli("list").out.splitlines()
    assert first.split()[:2] == [session.id[:13], "refused"] and "ciphertext" in reason


@pytest.mark.parametrize("client", CLIENTS)
def test_growth_is_the_mean_of_the_latest_turns_and_a_compaction_is_none(tmp_path, client):
    session, sizes = chat(client), []
    for turn, chars in enumerate([90_000, 3_000, 6_000, 9_000, 12_000, 15_000]):
        before = session.tokens
        session.prompt("More.")
        session.run("cat log", "x" * chars)
        session.say("Done.")
        sizes.append(session.tokens - before)
        if turn == 3:
            session.compact("So far, logs.")
    row = status_now(load(session, tmp_path)).row()
    assert row.growth.tokens_per_turn == pytest.approx(sum(sizes[1:]) / 5, rel=0.01)
    room = row.pressure.window_tokens - row.pressure.used_tokens
    assert 0 <= room - row.growth.turns_left * row.growth.tokens_per_turn < row.growth.tokens_per_turn


@pytest.mark.parametrize("error", [InputError("LOCKED", "it is locked"), PermissionError(13, "it is locked")])
def test_an_agent_that_cannot_list_its_sessions_hides_no_other(home, monkeypatch, error):
    populate(home)
    monkeypatch.setattr(agent_class("claude"), "listings", Mock(side_effect=error))
    for *good, bad in (list_sessions(NOW), list(TriageTable(here(), 0.8).scan(NOW))[-1]):
        assert [row.session.provider for row in good] == ["codex"] * 2
        assert bad.verdict == "unreadable" and "it is locked" in bad.standing.advice


def test_each_listed_id_names_one_session(cli, home):
    for ending in "12":
        session = ClaudeRecorder("twin")
        session.id = session.id[:-3] + ending * 3
        session.prompt("Hello.")
        install(home, session, EARLIER)
    ids = [line.split()[0] for line in cli("list").out.splitlines()[1:3]]
    assert len({locate_session(each) for each in ids}) == 2


def test_a_row_agrees_with_the_inspector_or_is_provisional(home):
    populate(home)
    quick, *_, refined = TriageTable(here(), 0.8).scan(NOW)
    quick, refined = (sorted(rows, key=lambda row: row.session.id) for rows in (quick, refined))
    assert any(row.provisional for row in quick) and not any(row.provisional for row in refined)
    for row, glanced in zip(refined, quick, strict=True):
        report = inspect_session(read_session(row.session.path), now=NOW).report
        assert (row.pressure, row.quota, row.gate) == (report.pressure, report.quota, report.gate)
        assert (glanced.gate.state, glanced.session.title) == (report.gate.state, report.session.title)
        assert glanced.pressure.used_tokens == pytest.approx(report.pressure.used_tokens, rel=0.02)


def test_an_export_is_the_successor_of_its_source(home):
    now = datetime.now(UTC)
    source = populate(home, now)[0]
    exported = export(next(home.rglob(f"{source.id}.jsonl")), to="codex")
    rows = list_sessions(now)
    place = [row.session.id for row in rows].index(source.id)
    assert place > 0 and rows[place].successor == rows[place + 1].session.id == exported.session_id
    assert rows[place + 1].session.exported_from == source.id


def test_a_subagent_is_no_row_and_an_unreadable_file_is_one(cli, home):
    path = install(home, chat("claude"), EARLIER)
    subagent = next(recorded("claude", "g_subagent").with_suffix("").glob("subagents/*.jsonl"))
    (path.parent / subagent.name).write_bytes(subagent.read_bytes())
    (helper := chat("codex")).records[0]["payload"]["source"] = {"subagent": "review"}
    install(home, helper, EARLIER)
    (path.parent / "broken.jsonl").write_bytes(b"\x00\x01")
    good, bad = cli("list", "--json").json["sessions"]
    assert good["session"]["id"] == path.stem and {"pressure", "quota", "gate"} <= good.keys()
    assert "broken.jsonl" in bad["error"] and "unreadable" in cli("list").out


def test_the_list_can_be_filtered(cli, home, tmp_path, monkeypatch):
    populate(home)
    install(home, chat("codex", cwd=str(tmp_path)), EARLIER)
    monkeypatch.chdir(tmp_path)
    for flags, count in {
        ("LEDGER",): 2,
        ("ledger", "--provider", "codex"): 1,
        ("--here",): 1,
        ("nowhere",): 0,
    }.items():
        assert len(cli("list", *flags, "--json").json["sessions"]) == count


def test_with_no_sessions_it_says_where_it_looked(cli, home):
    out = cli().out
    assert str(home / ".claude/projects") in out and str(home / ".codex/sessions") in out and "ctxladder demo" in out


def test_the_board_never_shows_a_stale_verdict(home):
    session = chat("claude")
    session.start("deploy")
    path, table = install(home, session, NOW), TriageTable(here(), 0.8)

    def row(now):
        return next(iter(list(table.scan(now))[-1]), None)

    assert row(NOW).busy
    assert row(NOW + timedelta(minutes=3)).unknown_effect
    session.hit_limit(NOW)
    install(home, session, NOW)
    assert row(NOW).quota.exhausted
    path.unlink()
    assert row(NOW) is None


@pytest.mark.parametrize(("client", "case"), RECORDED)
def test_following_a_file_in_any_pieces_gives_what_reading_it_whole_does(tmp_path, client, case):
    source = recorded(client, case)
    for path in source.parent.glob("*.jsonl"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    data, path = source.read_bytes(), tmp_path / source.name
    start = len(data) * 3 // 4 if case != "f_killed_mid_tool" else len(data) - 900
    path.write_bytes(data[:start])
    file = open_session(path, here())
    for end in range(start, len(data), 997):
        file.read()
        with path.open("ab") as growing:
            growing.write(data[end : end + 997])
    followed, whole = file.read(), read_session(path)
    assert (followed.entries, followed.readings, followed.findings) == (
        whole.entries,
        whole.readings,
        whole.findings,
    )


@pytest.mark.parametrize("client", CLIENTS)
def test_only_what_was_added_is_read_unless_the_file_was_rewritten(tmp_path, monkeypatch, client):
    session = story(client, slice(2))
    count = len(session.records)
    tell(session, slice(1))
    lines, path = session.lines(EARLIER), tmp_path / session.file_name()
    path.write_bytes(b"".join(lines[:count]))
    (file := open_session(path, here())).read()
    path.write_bytes(b"".join(lines))
    with monkeypatch.context() as patch:
        patch.setattr(agent_class(client).reader, "__init__", None)  # A fresh pass would need a new reader.
        assert file.read().entries[-1].span.line > count
    path.write_bytes(b"".join(lines).replace(b"Customers", b"Patrons") + b"\n" * 99)
    assert texts(file.read())[0].startswith("Patrons")


def test_the_board_is_complete_once_every_session_has_a_row(home):
    for number in range(15):
        session = ClaudeRecorder(f"session {number}")
        session.prompt("Hello.")
        install(home, session, EARLIER)
    table = TriageTable(here(), 0.8)
    tables = [(len(rows), table.is_complete) for rows in table.scan(NOW)]
    assert (12, False) in tables and tables[-1] == (15, True)
