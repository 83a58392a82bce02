"""The demo: one rescue, told in a few scenes. Every figure and every line of output in it is the core's own."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple, cast

from textual import getters, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer

from ctxladder_demo.rescue import Leg, play
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector.ladder import rung_line
from ctxladder_tui.inspector.verdict import gauges
from ctxladder_tui.widgets.drawing import BAD, MAIN, MUTED, Part, beside, block, cell, line, spread
from ctxladder_tui.widgets.panels import Panel, fit_to_terminal, in_order


def _stopped(leg: Leg, width: int) -> Iterator[Part]:
    inspection = leg.view.inspection
    prompts = [entry for entry in inspection.conversation.entries if entry.kind == "prompt"]
    yield from beside(("> ", f"bold {MAIN}"), (inspection.body(prompts[-1]), "bold"), width)
    yield inspection.report.quota.server_message or "", BAD
    yield ""
    yield from gauges(leg.view, width)[:2]


def _going(leg: Leg, width: int) -> Iterator[Part]:
    yield line(("$ ", MUTED), ("ctxladder go", "bold"))
    yield from phrases.going(leg.going, leg.view.report.session)
    yield ""
    yield from gauges(leg.view, width)[1:]


def _ladder(leg: Leg, width: int) -> Iterator[Part]:
    context = leg.view.report.context
    busy = (number for number, step in enumerate(context.steps, 1) if step.units)
    yield from (rung_line(context, number, width) for number in (0, *busy))
    yield ""
    yield phrases.prompts_kept(leg.view.report)


def _note(leg: Leg, *cues: str) -> Iterator[Part]:
    """The paragraphs that hold one of the cues."""
    paragraphs = (leg.view.report.hand_over or "").split("\n\n")
    yield from "\n\n".join(each for each in paragraphs if any(cue in each for cue in cues)).split("\n")


def _ending(width: int) -> Iterator[Part]:
    commands = {
        "ctxladder go": "When an agent stops, run this in the project's folder.",
        "ctxladder spend": "See what used the quota, and what would have saved it.",
        "ctxladder setup": "Put /ladder and a status line into your agents.",
        "ctxladder": "See all your sessions, and look inside one.",
    }
    for command, purpose in commands.items():
        yield from beside(cell((command, f"bold {MAIN}"), 18), purpose, width)
        yield ""
    yield line("Press ", ("g", "bold $text-accent"), " for the gallery, which opens every outcome in the inspector.")


class _Scene(NamedTuple):
    telling: str
    place: str
    draw: Callable[[Leg, Leg, int], Iterable[Part]]


_SCENES = (
    _Scene(
        "Claude Code has worked on a bug all morning. In the middle of a change it hits its usage limit, and its "
        "window is nearly full too.",
        "Claude Code",
        lambda away, home, width: _stopped(away, width),
    ),
    _Scene(
        "You leave it, and type one command. It finds the work, sees that Codex has quota, and starts Codex with the "
        "conversation.",
        "Your terminal",
        lambda away, home, width: _going(away, width),
    ),
    _Scene(
        "On the way, the history is shrunk step by step, with no model call. All that is taken out can be searched.",
        "The ladder",
        lambda away, home, width: _ladder(away, width),
    ),
    _Scene(
        "A note at the end tells Codex where the work stands, so it carries on with your request.",
        "From the note for Codex",
        lambda away, home, width: _note(away, "latest request", "To-do list", "Files changed"),
    ),
    _Scene(
        "Codex finishes the change, and you give it the next one. Three hours later it hits a limit of its own.",
        "Codex",
        lambda away, home, width: _stopped(home, width),
    ),
    _Scene(
        "By now Claude Code has quota again, so the same command brings the work home, to the model that it had.",
        "Your terminal",
        lambda away, home, width: _going(home, width),
    ),
    _Scene(
        "Claude Code is told what Codex did meanwhile.",
        "From the note for Claude Code",
        lambda away, home, width: _note(home, "Meanwhile", "latest request", "last tests"),
    ),
    _Scene("That is all that you need to know.", "To type", lambda away, home, width: _ending(width)),
)


class DemoScreen(Screen[None]):
    app = getters.app(Ctxladder)
    BINDING_GROUP_TITLE = "Demo"
    BINDINGS = in_order(
        Binding("enter,right,space", "turn(1)", "next", id="demo.next", tooltip="Go on with the story."),
        Binding("left", "turn(-1)", "previous", id="demo.previous", tooltip="Go back a scene."),
        Binding("g", "gallery", "gallery", id="demo.gallery", tooltip="List every outcome, to open in the inspector."),
        Binding("escape", "back", "back", id="demo.leave", tooltip="Go back to your own sessions."),
    )

    def __init__(self) -> None:
        super().__init__()
        self._number = 0
        self._legs: tuple[Leg, Leg] | None = None

    def compose(self) -> ComposeResult:
        fit_to_terminal(self)
        yield Panel(id="heading").add_class("head")
        yield Panel(id="telling")
        yield Panel(" ", id="scene")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._draw()
        self._play(Path(mkdtemp(dir=self.app.demo_machine().home)))

    @work(thread=True, description="play")
    @cancellable
    def _play(self, home: Path) -> None:
        self._legs = play(home, self.app.clock(), throttled())
        self.call_later(self._draw)

    def _draw(self) -> None:
        scene, legs = _SCENES[self._number], self._legs
        title = line(("ctxladder demo  ", f"bold {MAIN}"), ("The sessions are scripted. No agent is started.", MUTED))
        place = f"{self._number + 1} of {len(_SCENES)}"
        self.query_one("#heading", Panel).show(lambda width: spread(title, place, width))
        self.query_one("#telling", Panel).show(lambda width: line((scene.telling, "bold")))
        box = self.query_one("#scene", Panel)
        box.border_title = scene.place
        box.show(lambda width: block(scene.draw(*legs, width) if legs else ()))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "turn":
            return 0 <= self._number + cast(int, parameters[0]) < len(_SCENES)
        return action != "back" or self.app.can_go_back

    def action_turn(self, by: int) -> None:
        self._number = max(0, min(self._number + by, len(_SCENES) - 1))
        self.refresh_bindings()
        self._draw()

    def action_gallery(self) -> None:
        from ctxladder_tui.screens.gallery import GalleryScreen

        self.app.push_screen(GalleryScreen())

    def action_back(self) -> None:
        self.app.pop_screen()
