import json
import os
import subprocess
import sys
from typing import NamedTuple

CTXLADDER = [sys.executable, "-m", "ctxladder_tui"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def code(self):
        return self.json["error"]["code"]


def spawn(*words, env=None, **settings):
    """Run a command in a process of its own."""
    done = subprocess.run(
        [*CTXLADDER, *map(str, words)],
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=120,
        **settings,
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())
