"""What a release lets programs rely on. `python -m tests.released.surface FOLDER` records it for a new release.

A release's folder holds what it stored: a store, an export, a plan and a capsule. Its `surface.json` lists the public
names, parameters, flags, JSON keys and exit statuses, and the hash of each stored text.
"""

import hashlib
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ctxladder_core
from ctxladder_core import read_session, session_snapshot
from tests.support.commands import CTXLADDER
from tests.support.sessions import FIXTURES

_COMMANDS = (
    "", "demo", "list", "report", "export", "recall", "forget", "inventory", "plan check", "gate", "capsule verify",
    "redact",
)  # fmt: skip
_RUNS = (
    "report source.jsonl --to codex --budget 6k --threshold 0.01",
    "report export.jsonl",
    "inventory source.jsonl",
    "plan check plan.json --inventory source.jsonl",
    "export source.jsonl --plan plan.json --budget 6k",
    "export export.jsonl --to claude --budget 3k --policy classic --reconciled --out again.jsonl",
    "gate request.json",
    "capsule verify capsule.json",
    "redact source.jsonl --out redacted.jsonl",
    "list",
)


def surface(release):
    """All that this checkout does with a copy of a release's folder."""
    with TemporaryDirectory() as scratch:
        here = shutil.copytree(release, Path(scratch, "release"))
        return {f"library {line}" for line in _library()} | set(_commands(here))


def fingerprints(names):
    """The inventory of each of these fixtures. A saved plan is bound to it."""
    return {name: session_snapshot(read_session(FIXTURES / name)).inventory.fingerprint for name in names}


def _library():
    for name in ctxladder_core.__all__:
        thing = getattr(ctxladder_core, name)
        yield name
        if inspect.isfunction(thing):
            for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
                yield f"{name}({parameter.name}{'' if parameter.default is parameter.empty else '='})"
                if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                    yield f"{name}(#{place} {parameter.name})"
        elif inspect.isclass(thing):
            own = [base for base in thing.__mro__ if base.__module__.startswith("ctxladder")]
            members = {member for base in own for member in (*vars(base), *inspect.get_annotations(base))}
            yield from (f"{name}.{member}" for member in members if not member.startswith(("_", "model_")))


def _commands(here):
    env = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "PYTHON"))}
    env |= {"HOME": str(here), "XDG_DATA_HOME": str(here / "data"), "LANG": "C.UTF-8"}

    def run(*words):
        return subprocess.run([*CTXLADDER, *words], env=env, cwd=here, capture_output=True, text=True)

    for name in _COMMANDS:
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", run(*name.split(), "--help").stdout, re.MULTILINE)
        yield from (f"flag {name} {flag}" for flag in flags)
    for reference in sorted(path.stem[:12] for path in here.glob("data/ctxladder/store/v1/*/*.zst")):
        yield f"stored {reference} {hashlib.sha256(run('recall', reference).stdout.encode()).hexdigest()[:16]}"
    for line in (*_RUNS, f"forget {read_session(here / 'export.jsonl').id}"):
        done = run(*line.split(), "--json")
        yield f"exit {done.returncode} from {line}"
        yield from _key_paths(json.loads(done.stdout or "{}"), f"json {line.split()[0]} ")


def _key_paths(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _key_paths(item, f"{path}[]")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    patterns = ("recorded/claude/transcripts/*", "recorded/codex/rollouts/*/*", "messages/*", "released/*/*")
    sessions = sorted(path for pattern in patterns for path in FIXTURES.glob(f"{pattern}.jsonl"))
    recorded = fingerprints(path.relative_to(FIXTURES).as_posix() for path in sessions)
    (folder / "fingerprints.json").write_text(json.dumps(recorded, indent=0) + "\n")
    (folder / "surface.json").write_text(json.dumps(sorted(surface(folder)), indent=0) + "\n")
