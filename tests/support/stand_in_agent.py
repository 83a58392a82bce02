"""Stands in for an agent: `python -m tests.support.stand_in_agent NAME ARGUMENTS`.

It logs how it was started, and then plays the next part in `$HOME/parts`, a JSON list. A part has any of these words.
"""

import json
import os
import sys
import time
import tty
from pathlib import Path

from ctxladder_core.usecases.project import locate_session
from tests.support import work

if __name__ == "__main__":
    name, verb, session_id, *_ = words = [*sys.argv[1:], ""]
    if "status" in words:
        sys.exit(0)
    home = Path.home()
    with (home / "started").open("a") as log:
        print(json.dumps({"words": words[:-1], "cwd": str(Path.cwd()), "env": dict(os.environ)}), file=log)
    part, *rest = json.loads((home / "parts").read_text()) or [""]
    (home / "parts").write_text(json.dumps(rest))
    if "limit" in part:
        work.work_on(locate_session(session_id), work.fine, work.out)
    if "hang" in part:
        tty.setraw(sys.stdin)
        print("\x1b[?1049h\x1b[?25l", end="", flush=True)
        time.sleep(60)
    print(f"{name} leaves")
    sys.exit(7 if "fail" in part else 0)
