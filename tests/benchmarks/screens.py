"""How soon the inspector draws, and answers keys."""

import statistics
from functools import partial

from tests.benchmarks.measuring import Terminal, drawn, empty_app, median_of
from tests.support.commands import CTXLADDER
from tests.support.sessions import CLIENTS


def first_frame(bench):
    base, ours = median_of(9, empty_app, partial(drawn, "Reading", *CTXLADDER, bench.session("claude", 250)))
    print(f"first frame, 250 MB: {ours / base:.2f} x an empty app")


def keys(bench):
    for client in CLIENTS:
        with Terminal(*CTXLADDER, bench.session(client, 250), "--budget", "100k") as terminal:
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


JOBS = (first_frame, keys)
