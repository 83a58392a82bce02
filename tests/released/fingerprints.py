"""The inventories that a release's saved plans are bound to. `python -m tests.released.fingerprints` prints them."""

import json

from ctxladder_core import read_session, session_snapshot
from tests.support.sessions import FIXTURES

_SESSIONS = (
    "recorded/*/transcripts/*",
    "recorded/*/rollouts/*/*",
    "recorded/**/sessions/*",
    "messages/*",
    "released/*/*",
)


def fingerprints(names):
    return {name: session_snapshot(read_session(FIXTURES / name)).inventory.fingerprint for name in names}


if __name__ == "__main__":
    paths = {path for pattern in _SESSIONS for path in FIXTURES.glob(f"{pattern}.jsonl")}
    paths |= set(FIXTURES.glob("recorded/**/sessions/*.json"))
    print(json.dumps(fingerprints(path.relative_to(FIXTURES).as_posix() for path in sorted(paths)), indent=0))
