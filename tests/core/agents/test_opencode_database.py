"""OpenCode's database: it is only read, only its session tables are, and its faults hide nothing else."""

import base64
import gc
import json
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

from ctxladder_core import InputError, Kind, Refusal, list_sessions, read_session, redact_session
from ctxladder_core.records import sqlite
from ctxladder_core.usecases.project import locate_session
from ctxladder_core.usecases.sessions import has_changed, open_session
from tests.support.home import agent_here, here
from tests.support.machine import install
from tests.support.opencode import SECRET, database_in, insert, long_session, recorded, recorded_database, writing
from tests.support.sessions import EARLIER, export, status_now, story, texts

TOOLS = {version: recorded(version, "a-tools")["info"]["id"] for version in (1, 2)}
both_versions = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def database(home):
    return recorded_database(home, 1, 2)


def test_nothing_changes_it_or_copies_its_credential(database, home, tmp_path):
    before = database.read_bytes()
    rows = list_sessions()
    for row in rows:
        export(row.session.path)
        redact_session(row.session.path, home / f"{row.session.id}.json")
    written = [path for path in home.rglob("*") if path.is_file() and path != database]
    assert len(rows) == 7 and database.read_bytes() == before
    assert not any(SECRET.encode() in path.read_bytes() for path in written)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT value FROM credential",
        "SELECT count(*) FROM credential",
        "SELECT id FROM session WHERE id IN (SELECT value FROM credential)",
        "SELECT id FROM session_v2",
        "DELETE FROM session",
        "PRAGMA user_version = 1",
        "ATTACH ':memory:' AS other",
    ],
)
def test_sqlite_refuses_all_but_queries_of_the_named_tables(database, statement):
    with sqlite.snapshot(database, frozenset({"session"})) as db:
        assert len([*db.query("SELECT id FROM session")]) == 4
        with pytest.raises(sqlite3.DatabaseError, match=r"not authorized|prohibited"):
            db.query(statement)


def test_a_view_cannot_bring_a_credential_into_a_session(database):
    with writing(database) as db:
        columns = "1 id, 1 message_id, 1 session_id, 1 time_updated, value data"
        db.executescript(f"DROP TABLE part; CREATE VIEW part AS SELECT {columns} FROM credential")
    with pytest.raises(InputError, match="prohibited"):
        read_session(database / TOOLS[1])


@both_versions
def test_it_is_followed_while_the_client_writes(database, version):
    table, session = ("part", "session_message")[version - 1], open_session(database / TOOLS[version], here())
    first, listed = session.read(), {each.id: each for each in agent_here("opencode").listings()}
    with closing(sqlite3.connect(database, timeout=0)) as client:
        client.execute(
            f"UPDATE {table} SET data = replace(data, 'sums the items.', 'sums the items. And more.'), "
            "time_updated = time_updated + 9000 WHERE data LIKE '%sums the items%'"
        )
        assert session.read() is first and not has_changed(first, here())
        client.commit()
        assert has_changed(first, here()) and texts(session.read())[-1].endswith("And more.")
        assert [each.id for each in agent_here("opencode").listings() if each != listed[each.id]] == [TOOLS[version]]
        assert texts(first)[-1] == "The total now sums the items."
        assert client.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0, "we hold no read open"


def test_a_body_that_has_changed_is_refused(database):
    conversation = read_session(database / TOOLS[2])
    with writing(database) as db:
        db.execute("UPDATE session_message SET data = replace(data, 'till.py', 'other.py')")
    with pytest.raises(Refusal, match="has changed"):
        conversation.read(conversation.entries[0])


def test_a_session_in_both_formats_is_read_from_that_of_2(database):
    converted = recorded(2, "a-tools")
    converted["info"]["id"] = TOOLS[1][:-1]
    with writing(database) as db:
        insert(db, converted, TOOLS[1][-1])
    assert [each.id for each in agent_here("opencode").listings()].count(TOOLS[1]) == 1
    assert "till.py" in texts(read_session(locate_session(TOOLS[1])))[0]


@pytest.mark.parametrize("column", ["parent_id", "time_archived"])
def test_subagents_and_archived_sessions_are_unlisted_and_found_by_id(database, column):
    with writing(database) as db:
        db.execute(f"UPDATE session SET {column} = 1 WHERE id = ?", [TOOLS[1]])
    assert TOOLS[1] not in [row.session.id for row in list_sessions()]
    assert read_session(locate_session(TOOLS[1])).subagent == (column == "parent_id")


def test_parts_and_attachments_that_2_stores_apart_are_read(database):
    picture = next(each for each in recorded(2, "e-attachments")["messages"][0]["files"] if "image" in each["mime"])
    stored = {"time": {"created": 1}, "text": "See.", "files": [{"mime": "image/png", "uri": f"media:{'a' * 64}"}]}
    first, *_, last, _ = (message["id"] for message in recorded(2, "a-tools")["messages"])
    with writing(database) as db:
        db.execute("INSERT INTO blob VALUES (?, ?)", ["a" * 64, base64.b64decode(picture["data"])])
        db.execute("UPDATE session_message SET data = ? WHERE id = ?", [json.dumps(stored, separators=",:"), first])
        db.execute(
            "INSERT INTO session_part VALUES (?, ?, 0, 1, ?)", [last, TOOLS[2], '{"type":"text","text":"Apart."}']
        )
    conversation = read_session(database / TOOLS[2])
    assert conversation.entries[1].picture.width == 40 and texts(conversation)[-1] == "Apart."


@pytest.mark.parametrize("junk", ['{"type":"text","te', b"\xff\xfe", 7, ""])
def test_a_damaged_row_costs_only_itself(database, junk):
    whole = texts(read_session(database / TOOLS[1]))
    with writing(database) as db:
        db.execute("UPDATE part SET data = ? WHERE data LIKE '%I will write%'", [junk])
    conversation = read_session(database / TOOLS[1])
    assert texts(conversation) == [text for text in whole if text != "I will write the file."]
    assert [(finding.code, finding.line) for finding in conversation.findings] == [("BAD_LINE", 2)]


def lock(database, client):
    client.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; DELETE FROM todo")


def overwrite(database, client):
    database.write_bytes(b"no database" * 999)


def cut_off(database, client):
    database.write_bytes(database.read_bytes()[:10_000])


def rename_tables(database, client):
    client.executescript("ALTER TABLE session RENAME TO a; ALTER TABLE session_v2 RENAME TO session_v3")


def rename_a_column(database, client):
    client.executescript("ALTER TABLE message RENAME COLUMN time_created TO created")


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (lock, "DATABASE_LOCKED"),
        (overwrite, "DATABASE_DAMAGED"),
        (cut_off, "DATABASE_DAMAGED"),
        (rename_tables, "UNKNOWN_VERSION"),
        (rename_a_column, "UNKNOWN_VERSION"),
    ],
)
def test_a_bad_database_gives_a_clear_error_and_hides_no_other_session(database, home, fault, code, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_SECONDS", 0)
    other = install(home, story("claude", slice(1)), EARLIER)
    if fault is not lock:  # A connection that we keep must not hide the fault.
        read_session(database / TOOLS[1])
    with closing(sqlite3.connect(database)) as client:
        fault(database, client)
        with pytest.raises(InputError, match=r"opencode\.db") as refused:
            read_session(database / TOOLS[1])
        rows = list_sessions()
        exported = export(locate_session(other.stem), to="opencode")
    assert refused.value.code == code
    assert [row.session.provider for row in rows if not row.error].count("claude") == 1
    assert any("opencode.db" in (row.error or "") for row in rows)
    is_readable = fault is rename_a_column
    assert sum(row.session.provider == "opencode" and not row.error for row in rows) == (3 if is_readable else 0)
    assert ("VERSION_ASSUMED" in [finding.code for finding in exported.findings]) != is_readable


@pytest.mark.parametrize(
    ("name", "words"), [("", r"is a database.*opencode\.db/ses_"), ("ses_0", "no session of this id")]
)
def test_a_location_that_is_no_session_says_so(database, name, words):
    with pytest.raises(InputError, match=words):
        read_session(database / name)


def test_another_database_can_be_named(home, monkeypatch):
    recorded_database(home, 2).rename(database_in(home).with_name("a b?#%41"))
    monkeypatch.setenv("OPENCODE_DB", "a b?#%41")
    assert [row.error for row in list_sessions()] == [None] * 3


@both_versions
@pytest.mark.parametrize("last", ["a-tools", "b-compaction", "c-quota"])
def test_a_summary_reads_only_the_tail_and_gives_the_same_row(database, version, last):
    document = long_session(version, 30)
    document["info"]["title"] = "New session - 2026-12-26T07:04:05.079Z"
    for message in recorded(version, last)["messages"]:
        record = message.get("info", message)
        record["time"] = {key: time + 10**7 for key, time in record["time"].items()}
        document["messages"].append(message)
    with writing(database) as db:
        location = database / insert(db, document, "x")
    whole, summary = read_session(location), agent_here("opencode").summary(location)
    rows = [status_now(each, whole.last_active).row() for each in (whole, summary)]
    assert len(summary.entries) < len(whole.entries) / 10 and "fix its total" in summary.title
    assert (
        len({(row.session, round(row.pressure.used_tokens, -2), row.quota.exhausted, row.gate.state) for row in rows})
        == 1
    )


@both_versions
def test_memory_follows_the_entries_and_not_the_bodies(database, version):
    with writing(database) as db:
        location = database / insert(db, long_session(version, 40, output_chars=250_000), "x")
    read_session(database / TOOLS[version])
    gc.collect()
    tracemalloc.start()
    try:
        conversation = read_session(location)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    bodies = sum(entry.chars for entry in conversation.entries if entry.kind is Kind.RESULT)
    assert bodies > 9_000_000 and peak < bodies / 4
