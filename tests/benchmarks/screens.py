"""How soon the inspector draws and answers keys, and whether it gives its memory back."""

import statistics
from functools import partial

from tests.benchmarks.measuring import Terminal, drawn, empty_app, median_of
from tests.support.commands import CTXLADDER
from tests.support.sessions import CLIENTS

PAGE_DOWN, ESCAPE = "\x1b[6~", "\x1b"
PRESSES = 20
FIRST_LOOK = "window,", "Overview"


def first_frame(bench):
    base, ours = median_of(9, empty_app, partial(drawn, "Reading", *CTXLADDER, bench.session("claude", 250)))
    print(f"first frame, 250 MB: {ours / base:.2f} x an empty app")


def first_look(bench):
    for megabytes in (4, 250):
        jobs = (partial(drawn, text, *CTXLADDER, bench.session("claude", megabytes)) for text in FIRST_LOOK)
        base, pressure, whole = median_of(5, empty_app, *jobs)
        print(f"{megabytes} MB: pressure at {pressure / base:.1f}, the inspector at {whole / base:.1f} x an empty app")


def keys(bench):
    for client in CLIENTS:
        with Terminal(*CTXLADDER, bench.session(client, 250), "--budget", "100k") as terminal:
            for name, seconds in _key_times(terminal):
                *_, all_but_one, worst = sorted(each * 1000 for each in seconds)
                median = statistics.median(seconds) * 1000
                print(
                    f"{name}, {client}, 250 MB: median {median:.0f}, 19 of 20 {all_but_one:.0f}, worst {worst:.0f} ms"
                )


def _key_times(terminal):
    def times(*presses):
        return [terminal.press(*presses[count % len(presses)]) for count in range(PRESSES)]

    def while_planning():
        """Each key is timed during a plan of its own, from just after its start to well into it."""
        for count in range(PRESSES):
            terminal.press("+-"[count % 2], "Planning", pause=0.1)
            yield terminal.press("jk"[count % 2], "▸", pause=0.1 + count * 0.02)

    terminal.wait_for("Overview")
    terminal.press("3", "units ·")
    terminal.press("j", "▸", pause=3)
    yield "scroll the inventory", times(("j", "▸"), (PAGE_DOWN, "▸"))
    yield (
        "switch tabs",
        times(("1", "look inside"), ("2", "or drag"), ("3", "move out"), ("4", "next model"), ("5", "Turns")),
    )
    terminal.press("g", "▸")
    yield "go through turns", times(("j", "▸"))
    terminal.press("l", "▸")
    yield "page through the conversation", times((PAGE_DOWN, "│"))
    yield "switch to what is sent", times(("m", "next model"), ("m", "as it happened"))
    terminal.press("1", "look inside")
    yield (
        "open a share",
        [(terminal.press("\r", "show it"), terminal.press(ESCAPE, "look inside"))[0] for _ in range(PRESSES)],
    )
    terminal.press("2", "or drag")
    yield "change the budget", times(("+", "Planning"), ("-", "Planning"))
    terminal.press("3", "move out")
    yield "scroll the inventory while planning", list(while_planning())
    yield "mark a unit", times(("x", "● move out"), ("c", "● cut"))
    terminal.press("5", "Turns")
    terminal.press("h", "▸")
    yield "go through turns while planning", list(while_planning())


def reopening(bench):
    bench.clear_home()
    listed = bench.home / ".claude/projects/p/00000000-0000-4000-8000-000000000000.jsonl"
    listed.parent.mkdir(parents=True)
    listed.hardlink_to(bench.session("claude", 40))
    sizes = []
    with Terminal(*CTXLADDER) as terminal:
        terminal.wait_for("▸")
        for _ in range(10):
            terminal.press("\r", "Overview", pause=1)
            terminal.press("3", "units ·")
            sizes.append(terminal.megabytes())
            terminal.press(ESCAPE, "▸")
    print(f"memory with a session of 40 MB open, ten times from triage: {', '.join(map(str, sizes))} MB")


JOBS = (first_frame, first_look, keys, reopening)
