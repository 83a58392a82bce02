"""What clients and people do with an export."""

import json
import re
import shutil
import uuid
from pathlib import Path

from ctxladder_core import Store, read_session, session_snapshot
from tests.support.sessions import FIXTURES, texts


def references(text):
    return re.findall(r"ctxladder recall ([0-9a-f]{12})", text)


def everything_recallable(path):
    """The text of a session, and all that can be reached from it."""
    found = ["\n".join(texts(read_session(path)))]
    for text in found:
        found += map(Store().recall, references(text))
    return "\n".join(found)


def codes(result):
    return [finding.code for finding in result.findings]


def fork(path, keeps_lineage=True):
    """Copy a session under a new id, beside it."""
    path, old, new = Path(path), read_session(path).id, str(uuid.uuid4())
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    for part in (part for record in records for part in (record, record.get("payload", {}))):
        part |= {key: new for key in ("id", "sessionId") if part.get(key) == old}
        if not keeps_lineage:
            part.pop("ctxladder", None)
    forked = path.with_name(path.name.replace(old, new))
    forked.write_text("".join(json.dumps(record) + "\n" for record in records))
    return forked


def continued(path, prompt):
    session, path = read_session(path), Path(path)
    if session.provider == "codex":
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
        records = [("response_item", item), ("event_msg", {"type": "user_message", "message": prompt})]
        records = [{"type": kind, "payload": payload} for kind, payload in records]
    else:
        parent = [record for record in map(json.loads, path.read_bytes().splitlines()) if "uuid" in record][-1]
        place = {"parentUuid": parent["uuid"], "uuid": str(uuid.uuid4()), "sessionId": session.id}
        records = [{"type": "user", "message": {"role": "user", "content": prompt}, **place}]
    with path.open("a") as file:
        file.writelines(json.dumps({"timestamp": "2099-01-01T00:00:00.000Z", **each}) + "\n" for each in records)
    return path


def released_export(home):
    """The export that the first release wrote, with its store."""
    release = FIXTURES / "released/1fa3856"
    shutil.copytree(release / "data", home / "data", dirs_exist_ok=True)
    return Path(shutil.copy(release / "export.jsonl", home))


def unit_with(path, start, kind="result"):
    units = session_snapshot(read_session(path)).units
    return next(unit for unit in units if unit.source["type"] == kind and unit.preview.startswith(start))


def plan_for(path, actions):
    inventory = session_snapshot(read_session(path)).inventory.to_json()
    decisions = [
        {"unitId": unit, "action": action, "importance": "low", "reason": "test"} for unit, action in actions.items()
    ]
    return json.dumps({"schemaVersion": 1, "planId": "plan_test", "inventory": inventory, "decisions": decisions})
