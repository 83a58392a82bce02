"""Speed and memory, as ratios within one run: `python -m tests.benchmarks.run [JOB...]`. It needs 6 GB of disk."""

import argparse
import gc
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ctxladder_core import check_plan, parse_inventory, parse_plan, take_snapshot
from ctxladder_demo.story import tell
from tests.benchmarks.measuring import Terminal, cost_of, median_of
from tests.support.commands import CTXLADDER
from tests.support.sessions import CLIENTS, EARLIER, RECORDERS

JSON_PASS = "import json, sys\nfor name in sys.argv[1:]:\n  for line in open(name, 'rb'): json.loads(line)"
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("drawn")
Empty().run()
"""


def session(client, megabytes):
    path = SCRATCH / f"{client}-{megabytes}.jsonl"
    if path.exists():
        return path
    if ARGUMENTS.generator:
        command = [sys.executable, ARGUMENTS.generator, client, str(megabytes), path]
        subprocess.run(command, check=True, capture_output=True)
        return path
    recorder = RECORDERS[client]("benchmark")
    for _ in range(int(megabytes / 0.37)):
        tell(recorder)
    return recorder.save(SCRATCH, EARLIER).rename(path)


def json_pass(*paths):
    return cost_of(sys.executable, "-c", JSON_PASS, *paths)


def shrink(command, client, megabytes):
    shutil.rmtree(SCRATCH / "home", ignore_errors=True)
    other = next(name for name in CLIENTS if name != client)
    flags = ["--json", "--budget", "100k", "--to", other, *["--reconciled"] * (command == "export")]
    return cost_of(*CTXLADDER, command, session(client, megabytes), *flags)


def drawn(text, *command):
    with Terminal(*command) as terminal:
        return terminal.wait_for(text)


empty_app = partial(drawn, "drawn", sys.executable, "-c", EMPTY_APP)


def commands():
    for client in CLIENTS:
        jobs = (partial(shrink, command, client, 250) for command in ("report", "export"))
        base, *costs = median_of(9, partial(json_pass, session(client, 250)), *jobs)
        for name, cost in zip(("report", "export"), costs, strict=True):
            print(f"{name}, {client}, 250 MB: {cost.seconds / base.seconds:.2f} x json.loads, {cost.megabytes} MB")


def scaling():
    for client in CLIENTS:
        for command in ("report", "export"):
            small, large = median_of(3, *(partial(shrink, command, client, size) for size in (250, 2500)))
            print(f"{command}, {client}, 2.5 GB: {large.seconds / small.seconds:.1f} x 250 MB, {large.megabytes} MB")
        session(client, 2500).unlink()


def first_frame():
    base, ours = median_of(9, empty_app, partial(drawn, "Reading", *CTXLADDER, session("claude", 250)))
    print(f"first frame, 250 MB: {ours / base:.2f} x an empty app")


def keys():
    for client in CLIENTS:
        with Terminal(*CTXLADDER, session(client, 250), "--budget", "100k") as terminal:
            terminal.wait_for("Overview")
            terminal.press("2", "Touched")
            times = {"budget": [terminal.press(key, "planning") for key in "+-" * 10]}
            terminal.press("3", "units ·")
            terminal.press("j", "▸", pause=3)
            times["scroll"] = [terminal.press(key, "▸") for key in ("j", "\x1b[6~") * 10]
            marks = {"x": "externalize", "c": "compress"}
            times["mark"] = [terminal.press(key, f" {marks[key]}") for key in "xc" * 10]
            times["scroll while planning"] = [terminal.press("j", "▸", pause=0.05) for _ in range(20)]
        for name, seconds in times.items():
            median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
            print(f"{name}, {client}, 250 MB: median {median:.0f} ms, worst {worst:.0f} ms")


def triage():
    shutil.rmtree(SCRATCH / "home", ignore_errors=True)
    folders = {
        "claude": "home/.claude/projects/p/{}.jsonl",
        "codex": "home/.codex/sessions/rollout-2026-01-01T00-00-00-{}.jsonl",
    }
    paths = []
    for client, size in [(client, size) for client in CLIENTS for size in (1, 2, 3, 4)] * 250:
        paths.append(SCRATCH / folders[client].format(uuid.uuid4()))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].hardlink_to(session(client, size))
    base, ours = median_of(7, empty_app, partial(drawn, "▸", *CTXLADDER))
    print(f"triage, first rows: {ours / base:.2f} x an empty app")
    whole = json_pass(*paths).seconds
    screen, printed = median_of(
        3, partial(drawn, "2,000 sessions", *CTXLADDER), lambda: cost_of(*CTXLADDER, "list").seconds
    )
    print(f"triage, all rows: {screen / whole:.3f} x json.loads on screen, {printed / whole:.3f} printed")


def authorization():
    def chain(count):
        unit = {"kind": "PLAN", "content": "", "source": {"type": "model"}, "authority": "DERIVED"}
        links = ([{"unitId": f"cu_s_{number:06}", "relation": "depends_on"}] * bool(number) for number in range(count))
        inventory = {"sessionId": "s", "units": [unit | {"dependencies": link} for link in links]}
        snapshot = take_snapshot(parse_inventory(json.dumps(inventory)))
        decisions = [
            {"unitId": each.id, "action": "EVICT", "importance": "low", "reason": "r"} for each in snapshot.units[:-1]
        ]
        plan = parse_plan(
            {
                "schemaVersion": 1,
                "planId": "plan_1",
                "inventory": snapshot.inventory.to_json(),
                "decisions": decisions,
            }
        )

        def job():
            gc.freeze()
            start = time.process_time()
            check_plan(plan, snapshot)
            return time.process_time() - start

        return job

    small, large = median_of(5, chain(1_000), chain(10_000))
    print(f"authorization of a chain of 10,000: {large / small:.1f} x that of 1,000")


JOBS = {job.__name__: job for job in (commands, first_frame, keys, triage, authorization, scaling)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    parser.add_argument(
        "--generator",
        help="a script that takes CLIENT MEGABYTES OUT; by default the demo's story is repeated",
    )
    ARGUMENTS = parser.parse_args()
    with TemporaryDirectory() as folder:
        SCRATCH = Path(folder)
        homes = {"HOME": "", "CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex", "XDG_DATA_HOME": "data"}
        os.environ.update({name: str(SCRATCH / "home" / inside) for name, inside in homes.items()})
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for name in ARGUMENTS.jobs:
            JOBS[name]()
