"""OpenCode's database, as its clients would leave it."""

import json
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

RECORDED = Path(__file__).parents[2] / "fixtures/recorded/opencode"
SAMPLES = sorted(RECORDED.glob("v?/sessions/*.json"))
SECRET = "sk-the-credential-that-is-never-read"

# The recorded dumps have only the session tables, and no indexes.
_REST = {
    1: """
        CREATE INDEX message_session_time_created_id_idx ON message (session_id, time_created, id);
        CREATE INDEX part_message_id_id_idx ON part (message_id, id);
        CREATE INDEX part_session_idx ON part (session_id);
    """,
    2: """
        CREATE UNIQUE INDEX session_message_session_seq_idx ON session_message (session_id, seq);
        CREATE TABLE session_part (message_id, session_id, ordinal, time_updated, data, UNIQUE (message_id, ordinal));
        CREATE INDEX session_part_session_message_idx ON session_part (session_id, message_id, ordinal);
        CREATE TABLE blob (hash PRIMARY KEY, data);
    """,
}


def database_in(home):
    return home / "data/opencode/opencode.db"


def configure(home, **settings):
    (home / "config/opencode").mkdir(parents=True, exist_ok=True)
    (home / "config/opencode/opencode.json").write_text(json.dumps(settings))


@contextmanager
def writing(database):
    with closing(sqlite3.connect(database)) as connection, connection:
        yield connection


def recorded_database(home, *versions):
    """The recorded sessions of these versions, beside a credential."""
    database = database_in(home)
    database.parent.mkdir(parents=True, exist_ok=True)
    with writing(database) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
        for version in versions:
            dump = (RECORDED / f"v{version}/database.sql").read_text("utf-8")
            db.executescript(f"DROP TABLE IF EXISTS project; BEGIN; {dump}; {_REST[version]} COMMIT")
        db.executescript(f"CREATE TABLE credential (value); INSERT INTO credential VALUES ('{SECRET}')")
    return database


def insert(db, document, suffix=""):
    """Store an exported session as the client's import does, with `suffix` after every id."""
    info, is_v1 = document["info"], "parts" in document["messages"][0]
    session, created = info["id"] + suffix, info["time"]["created"]
    times = {"time_created": created, "time_updated": info["time"].get("updated", created)}
    stored = {"permission": info.get("permissions"), **info}
    _insert(
        db, "session" if is_v1 else "session_v2", id=session, project_id="global", slug="slug", **times,
        directory=info.get("location", info)["directory"], title=info.get("title", ""), agent=info.get("agent"),
        version=info.get("version", "2.2.5"), parent_id=info.get("parentID"),
        **{key: json.dumps(stored[key]) for key in ("model", "metadata", "permission", "revert") if stored.get(key)},
    )  # fmt: skip
    for seq, message in enumerate(document["messages"]):
        record = message["info"] if is_v1 else message
        place = {"id": record["id"] + suffix, "session_id": session, "time_updated": record["time"]["created"]}
        place["time_created"] = place["time_updated"]
        if is_v1:
            _insert(db, "message", **place, data=_data(record))
            for part in message["parts"]:
                _insert(db, "part", **place | {"id": part["id"] + suffix}, message_id=place["id"], data=_data(part))
        else:
            _insert(db, "session_message", **place, type=record["type"], seq=seq, data=_data(record, "type"))
    return session


def _data(record, *columns):
    own = {key: value for key, value in record.items() if key not in ("id", "sessionID", "messageID", *columns)}
    return json.dumps(own, separators=(",", ":"))


def _insert(db, table, **row):
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])


def long_session(version, turns, output_chars=4000):
    """The recorded session with tools, told `turns` times over. A turn is about `output_chars` + 9,000 bytes."""
    text = (RECORDED / f"v{version}/sessions/a-tools.json").read_text("utf-8")
    text = text.replace("Found 1 matches", ("a line of output, as a build prints it\\n" * (output_chars // 39)))
    document = {"info": json.loads(text)["info"], "messages": []}
    for turn in range(turns):
        told = text.replace('"msg_', f'"msg_{turn:06}').replace('"prt_', f'"prt_{turn:06}')
        for message in json.loads(told.replace("toolu_", f"toolu_{turn}_"))["messages"]:
            record = message.get("info", message)
            record["time"] = {key: time + turn * 20_000 for key, time in record["time"].items()}
            document["messages"].append(message)
    return document


def many_sessions(home, count, turns=20):
    """A database with `count` long sessions, half of each version, besides the seven recorded ones."""
    database, documents = recorded_database(home, 1, 2), [long_session(version, turns) for version in (1, 2)]
    with writing(database) as db:
        for number in range(count):
            insert(db, documents[number % 2], f"{number:04}")
    return database


def recorded(version, name):
    return json.loads((RECORDED / f"v{version}/sessions/{name}.json").read_text("utf-8"))


def saved(document, folder):
    (path := folder / f"{len([*folder.iterdir()])}.json").write_text(json.dumps(document))
    return path


def failing(version, message, status, wait_ms=None, name=None):
    """The recorded session whose last request failed, with this error."""
    document = recorded(version, "c-quota")
    if version == 1:
        headers = {"retry-after": str(wait_ms // 1000)} if wait_ms else {}
        data = {"message": message, "statusCode": status, "responseHeaders": headers}
        document["messages"][-1]["info"]["error"] = {"name": name or "APIError", "data": data}
    else:
        wait = {"retryAfterMs": wait_ms} if wait_ms else {}
        document["messages"][-2]["error"] = {
            "type": name or "provider.unknown",
            "message": message,
            "status": status,
            **wait,
        }
    return document
