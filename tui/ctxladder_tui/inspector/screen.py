"""The inspector. A key changes the choices; a worker asks the core again; the answer is drawn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import TabbedContent, Tabs

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.text import counted, rounded
from ctxladder_core.usecases.options import NO_BUDGET, Options, budget_typed
from ctxladder_core.usecases.workbench import Workbench, load_plan, save_marks
from ctxladder_core.usecases.workbench_view import Marks, View
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import after_drawing, cancellable, throttled
from ctxladder_tui.inspector import OpenRequest, TabName
from ctxladder_tui.inspector.capsule import CapsuleTab
from ctxladder_tui.inspector.conversation import ConversationTab
from ctxladder_tui.inspector.inventory import InventoryTab
from ctxladder_tui.inspector.ladder import LadderTab
from ctxladder_tui.inspector.overview import OverviewTab
from ctxladder_tui.inspector.tab import Controls, InspectorTab
from ctxladder_tui.inspector.verdict import verdict_strip
from ctxladder_tui.screens.dialogs import AskScreen, ReaderScreen, tell
from ctxladder_tui.screens.exporting import ExportScreen, GoScreen
from ctxladder_tui.widgets.drawing import BAD, MAIN, hints, line
from ctxladder_tui.widgets.panels import Panel, SteadyFooter, fit_to_terminal, in_order

_TABS = {
    OverviewTab: "What fills the window, how it came to, and the advice.",
    LadderTab: "What each rung saves, and each change as a diff.",
    InventoryTab: "Every unit, to sort, filter and mark.",
    CapsuleTab: "The hand-over note and the capsule.",
    ConversationTab: "The turns, and what becomes of each entry.",
}
_BACK = "Stop planning, close what is open, or go back to the list."
_POLL_SECONDS = 0.5
_SETTLE_SECONDS = 0.06
"""Planning starts after the key's own frame is drawn, and once for a burst of keys."""


def _key(keys: str, action: str, description: str, tooltip: str, show: bool = False) -> Binding:
    return Binding(keys, action, description, show, id=f"inspector.{description.replace(' ', '-')}", tooltip=tooltip)


class InspectorScreen(Screen[None]):
    app = getters.app(Ctxladder)
    AUTO_FOCUS = ""
    CSS_PATH = "screen.tcss"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]
    BINDING_GROUP_TITLE = "Inspector"
    BINDINGS = in_order(
        _key("R", "go", "go on", "Resume the work, or move it, and start its agent.", show=True),
        _key("e", "export", "export", "Write the new session, after a confirmation.", show=True),
        _key("t", "target", "target", "Switch to the next agent that it could be exported to."),
        _key("plus,equals_sign", "budget(1)", "raise budget", "Let the new session have more history."),
        _key("minus", "budget(-1)", "lower budget", "Let it have less."),
        _key("b", "ask_budget", "set budget", "Type a budget."),
        _key("p", "policy", "policy", "Switch between the careful and the classic ladder."),
        _key("r", "raw_history", "raw history", "Use the records behind an encrypted compaction, or not."),
        _key("a", "source_turns", "source turns", "Plan as if the source's model could summarise, or not."),
        _key("F", "findings", "findings", "Read what is wrong or unusual in the session, or in its export."),
        _key("B", "branch", "longer branch", "Open the longer branch that is left out, without the marks."),
        _key("u", "undo", "undo", "Take back the last change to the marks."),
        _key("U", "unmark", "unmark all", "Take off every mark, or drop the plan."),
        _key("w", "save", "save plan", "Save the marks as a plan file."),
        _key("o", "load", "load plan", "Load a plan file."),
        *(_key(str(key), f"tab({tab.NAME!r})", tab.NAME, about) for key, (tab, about) in enumerate(_TABS.items(), 1)),
        _key("greater_than_sign", "next_scenario", "next scenario", "In the demo, open the next scenario."),
        _key("escape", "back_to_a_list", "back", _BACK, show=True),  # With no list, the footer leaves it out.
        _key("escape", "back", "back", _BACK),
    )

    @dataclass
    class Answered(Message):
        request: int
        answer: View | CtxladderError | None
        """None once there is no more to come."""

    def __init__(
        self, bench: Workbench, view: View, opening: OpenRequest, reopen: Callable[[OpenRequest], Screen[None]]
    ) -> None:
        super().__init__()
        fit_to_terminal(self)
        self.view = view
        self.working = True
        self._bench, self._opening, self._reopen = bench, opening, reopen
        self._controls = Controls(view.inspection.options, view.marks, self._choices_changed)
        self._options_shown = self._controls.options
        self._tabs = {tab.NAME: tab(number, view, self._controls) for number, tab in enumerate(_TABS, 1)}
        has_plan = opening.options.plan is not None or opening.options.inventory
        has_place = opening.search or opening.moment
        self._tab = self._tabs[
            opening.tab or ("conversation" if has_place else "inventory" if has_plan else "overview")
        ]
        self._request = 0
        self._timer: Timer | None = None
        self._activity = ""
        self._plan_name = "plan.json"
        self._first_options = self._controls.options
        self._has_failed = self._awaiting_verdict = self._wants_export = False

    def compose(self) -> ComposeResult:
        yield Panel(id="verdict")
        yield Panel(id="note")
        with TabbedContent(initial=self._tab.NAME):
            yield from self._tabs.values()
        yield Panel(id="plan-result")
        yield SteadyFooter(compact=True)

    def on_mount(self) -> None:
        self.query_one(Tabs).can_focus = False
        if self._opening.note:
            onward = hints((">", "next")) if self._opening.following else ""
            self.query_one("#note", Panel).show(lambda width: line(("demo ", "bold"), self._opening.note, "  ", onward))
        self._draw_strip()
        self.action_tab(self._tab.NAME)
        if self._opening.search:
            self.query_one(ConversationTab).search(self._opening.search)
        if self._opening.moment:
            self.query_one(ConversationTab).go_back_to(self._opening.moment)
        after_drawing(self, partial(self._restart, "", self.view))
        self.set_interval(_POLL_SECONDS, self._follow)

    def on_screen_suspend(self) -> None:
        # Textual keeps the drawn lines of its last thousand widgets, unless they are out of date.
        if self not in self.app.screen_stack:
            for widget in self.walk_children(Widget, with_self=True):
                widget.refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        findings = self.view.report.findings
        possible = {
            "next_scenario": self._opening.following,
            "findings": findings,
            "back_to_a_list": self.app.can_go_back,
            "branch": self.view.inspection.conversation.longer_branch,
        }
        return bool(possible.get(action, True))

    def action_tab(self, name: TabName) -> None:
        self._tab = self._tabs[name]
        self.query_one(TabbedContent).active = name
        self._tab.show(self.view)
        self.set_focus(self._tab.main, scroll_visible=False)

    @on(TabbedContent.TabActivated)
    def _tab_clicked(self) -> None:
        pane = self.query_one(TabbedContent).active_pane
        if isinstance(pane, InspectorTab) and pane is not self._tab:
            self.action_tab(pane.NAME)

    @on(InspectorTab.Reveal)
    def _reveal(self, event: InspectorTab.Reveal) -> None:
        self.action_tab("conversation")
        self.query_one(ConversationTab).reveal(event.entry)

    def action_budget(self, direction: int) -> None:
        self._controls.set(self._bench.with_next_budget(self._controls.options, self.view, direction))

    async def action_ask_budget(self) -> None:
        def accept(text: str) -> None:
            self._controls.set(replace(self._controls.options, **(budget_typed(text) if text else NO_BUDGET)))

        await self.app.push_screen(AskScreen("Budget: 80k, 25% or brief (nothing for the default)", "", accept))

    def action_target(self) -> None:
        self._controls.set(self._bench.with_next_target(self._controls.options))

    def action_policy(self) -> None:
        self._controls.set(self._bench.with_other_policy(self._controls.options))

    def action_raw_history(self) -> None:
        options = self._controls.options
        self._controls.set(replace(options, raw_history=not options.raw_history))

    def action_source_turns(self) -> None:
        options = self._controls.options
        self._controls.set(replace(options, allow_source_turns=not options.allow_source_turns))

    async def action_findings(self) -> None:
        text = "\n\n".join(f"{phrases.place(finding)}\n{finding.message}" for finding in self.view.report.findings)
        await self.app.push_screen(ReaderScreen({"Findings": lambda: text}))

    def action_branch(self) -> None:
        if branch := self.view.inspection.conversation.longer_branch:
            options = replace(self._controls.options, leaf=branch.leaf, plan=None)
            self.app.switch_screen(self._reopen(replace(self._opening, options=options)))

    def action_undo(self) -> None:
        if not self._controls.undo():
            tell(self, "There is nothing to undo.")

    def action_unmark(self) -> None:
        self._controls.choose({})

    async def action_save(self) -> None:
        def save(name: str) -> None:
            count, self._plan_name = save_marks(self._controls.marks, self.view, name), name
            tell(self, f"Saved {counted(count, 'mark')} to {name}")

        await self.app.push_screen(AskScreen("Save the marks as", self._plan_name, save))

    async def action_load(self) -> None:
        def load(name: str) -> None:
            self._controls.choose({}, load_plan(self.view, name))
            self._plan_name = name

        await self.app.push_screen(AskScreen("Load the plan", self._plan_name, load))

    def action_go(self) -> None:
        """Once the person has made choices of their own, those are what goes on. A demo only shows the dialog."""
        if self._controls.marks or self._controls.options != self._first_options or self._opening.note:
            self.action_export()
        elif self.is_active:
            self.app.push_screen(GoScreen(self._opening))

    def action_export(self) -> None:
        self._wants_export = self._awaiting_verdict
        if not self._wants_export and self.is_active:
            self.app.push_screen(ExportScreen(self._opening, (self._bench, self.view.inspection)))

    def action_next_scenario(self) -> None:
        if self._opening.following:
            self.app.switch_screen(self._reopen(self._opening.following()))

    def action_back(self) -> None:
        if self._awaiting_verdict and self._activity and self._controls.marks is self.view.marks:
            self._controls.options, self._wants_export = self._options_shown, False
            self._tab.draw_choices()
            self._restart("", known=self.view)
        elif not self._tab.step_back() and self.app.can_go_back:
            self.app.pop_screen()

    action_back_to_a_list = action_back

    def _choices_changed(self) -> None:
        options = self._controls.options
        within = f", with a budget of {rounded(options.budget)}" if options.budget else ""
        self._tab.draw_choices()
        self._restart(f"Planning for {options.to}{within}…")

    def _restart(self, activity: str, known: View | None = None) -> None:
        self.workers.cancel_group(self, "ask")
        if self._timer:
            self._timer.stop()
        self._request += 1
        self._activity, self._awaiting_verdict, self.working = activity, known is None, True
        self._draw_strip()
        request = self._request, self._controls.options, self._controls.marks, known
        self._timer = self.set_timer(_SETTLE_SECONDS, lambda: self._ask(*request))

    @work(thread=True, group="ask", description="ask")
    @cancellable
    def _ask(self, request: int, options: Options, marks: Marks, known: View | None) -> None:
        progress = throttled(lambda share: self.call_later(self._draw_progress, request, share))
        try:
            for view in self._bench.views(options, marks, progress, known):
                self.post_message(self.Answered(request, view))
        except CtxladderError as error:
            self.post_message(self.Answered(request, error))
        self.post_message(self.Answered(request, None))

    @on(Answered)
    def _answered(self, event: Answered) -> None:
        if event.request != self._request:
            return
        answer = event.answer
        self.working, self._awaiting_verdict = answer is not None, False
        if isinstance(answer, CtxladderError):
            if not self._has_failed:
                tell(self, answer)
            self._has_failed, self._activity, self._wants_export = True, f"Not up to date: {answer.message}", False
        elif answer:
            self._has_failed, self._activity = False, ""
            self._controls.marks, self._options_shown = answer.marks, self._controls.options
            if answer is not self.view:
                self.view = answer
                self._tab.show(answer)
        self._draw_strip()
        if self._wants_export:
            self.action_export()

    def _follow(self) -> None:
        # A growing file never cancels planning, or a busy session would never get a verdict.
        if self.is_active and not self.working and self.view.is_outdated(self.app.clock()):
            self._restart(self._activity)

    def _draw_progress(self, request: int, share: float) -> None:
        if request == self._request and self._awaiting_verdict and self._activity and not self._has_failed:
            self._draw_strip(f" {share:.0%}")

    def _draw_strip(self, progress: str = "") -> None:
        view, activity = self.view, self._activity + progress
        self.query_one("#verdict", Panel).show(lambda width: verdict_strip(view, activity, width))
        colour = BAD if any(stage.passed is False for stage in view.report.plan_stages) else MAIN
        self.query_one("#plan-result", Panel).show(lambda width: line((view.plan_result, colour)))
