"""Sessions for tests: the recorded ones, the demo's story, and the corpus where there is one."""

import base64
import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image

from ctxladder_core import Options, export_session, inspect_session, read_session
from ctxladder_core.usecases.prepare import judge_source
from ctxladder_demo.recorders import ClaudeRecorder, CodexRecorder
from ctxladder_demo.story import tell
from tests.support.home import here

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"
CORPUS = sorted((ROOT.parent / "shared" / "corpus").glob("*/*.jsonl"))
CLIENTS = ("claude", "codex")
RECORDERS = {"claude": ClaudeRecorder, "codex": CodexRecorder}

NOW = datetime(2026, 6, 9, 12, 10, tzinfo=UTC)
EARLIER = NOW - timedelta(minutes=10)


def recorded(client, case):
    """The file that a real client wrote. Of a fork or a revert, the one that it resumes."""
    if client == "claude":
        return FIXTURES / "recorded/claude/transcripts" / f"{case}.jsonl"
    files = sorted((FIXTURES / "recorded/codex/rollouts" / case).iterdir())
    return next((path for path in files if b'"history_base":{' in path.read_bytes()), files[0])


RECORDED = [
    (client, path.stem)
    for client in CLIENTS
    for path in sorted((FIXTURES / "recorded" / client / "requests").glob("*.json"))
    if not path.stem.endswith("compaction-request")
]

_SAMPLE_PATTERNS = ("transcripts/*.jsonl", "rollouts/*/*.jsonl", "**/sessions/*.json*")
SAMPLES = {
    folder.name: sorted(path for pattern in _SAMPLE_PATTERNS for path in folder.glob(pattern))
    for folder in (FIXTURES / "recorded").iterdir()
} | {"messages": sorted((FIXTURES / "messages").iterdir())}
"""The session files of each agent."""


def vectors(name):
    return [json.loads(line) for line in (FIXTURES / "vectors" / f"{name}.jsonl").read_bytes().splitlines()]


def story(client, turns=slice(None), **settings):
    """The demo's work. All of it is several times a budget of 20k."""
    session = RECORDERS[client]("test", **settings)
    tell(session, turns)
    return session


def chat(client, **settings):
    """Two short turns with a call each."""
    session = RECORDERS[client]("test", **settings)
    for turn in ("first", "second"):
        session.prompt(f"{turn} prompt")
        session.run(f"echo {turn}", f"{turn} output")
        session.say(f"{turn} answer")
    return session


def load(session, folder):
    return read_session(session.save(folder, EARLIER))


def inspect(session, folder, **options):
    return inspect_session(load(session, folder), Options(**options), NOW)


def export(path, out=None, **options):
    return export_session(inspect_session(read_session(path), Options(**options)), out, reconciled=True)


def texts(conversation, *kinds):
    history = conversation.effective_history()
    return [conversation.read(entry) for entry in history if not kinds or entry.kind in kinds]


def write_json(path, data):
    path.write_text(json.dumps(data), "utf-8")
    return path


def png(width, height):
    Image.new("1", (width, height)).save(data := io.BytesIO(), "PNG")
    return base64.b64encode(data.getvalue()).decode()


HOSTILE = "[/bold][@click=app.quit]x\x1b]0;pwned\x07\x9b2J\u202e\r"


def hostile():
    """A session with markup, escapes and a direction override in every field that is shown."""
    session = ClaudeRecorder("hostile", f"/tmp/{HOSTILE}")
    session.model = HOSTILE
    session.name(HOSTILE)
    session.records.append({"type": HOSTILE})
    tell(session)
    session.prompt(HOSTILE)
    session.finish(session.call(HOSTILE, file_path=HOSTILE), HOSTILE * 2000, failed=True)
    session.start(HOSTILE)
    return session


def status_now(conversation, now=NOW):
    return judge_source(conversation, Options(), now, here()).status
