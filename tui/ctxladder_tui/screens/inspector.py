"""The inspector. A key changes the options; a worker asks the core again; the answer is drawn."""

from dataclasses import dataclass, replace

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import ContentSwitcher, Static

from ctxladder_core.facade.basics import CtxladderError, Options, counted
from ctxladder_core.facade.workbench import Marks, View, Workbench, next_target, other_policy
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.cli.flags import token_count
from ctxladder_tui.screens.dialogs import AskScreen, tell
from ctxladder_tui.screens.exporting import ExportScreen
from ctxladder_tui.visit import Visit
from ctxladder_tui.watching import changes_or_ticks
from ctxladder_tui.widgets.capsule import CapsuleTab
from ctxladder_tui.widgets.drawing import MUTED, WARN, line, spread
from ctxladder_tui.widgets.inventory import InventoryTab
from ctxladder_tui.widgets.keys import Keys, in_order
from ctxladder_tui.widgets.ladder import LadderTab
from ctxladder_tui.widgets.overview import OverviewTab
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.tab import Tab
from ctxladder_tui.widgets.verdict import verdict_strip

_BUDGETS = [
    step * scale for scale in (100, 1_000, 10_000, 100_000) for step in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
]
_SETTLE_SECONDS = 0.06
"""Planning starts after the key's own frame is drawn, and once for a burst of keys."""


class InspectorScreen(Screen[None]):
    app = getters.app(Ctxladder)
    AUTO_FOCUS = ""
    BINDINGS = in_order(
        Binding("e", "export", "export", tooltip="Write the new session, after a confirmation."),
        Binding("plus,equals_sign", "budget(1)", "budget", key_display="+-", tooltip="Raise or lower the budget."),
        Binding("minus", "budget(-1)"),
        Binding("t", "target", "target", tooltip="Switch the client to export to."),
        Binding("p", "policy", "policy", tooltip="Switch between the careful and the classic ladder."),
        Binding("b", "ask_budget", "set budget", show=False, tooltip="Type a budget."),
        Binding("r", "raw_history", "raw history", show=False, tooltip="Use the records behind ciphertext."),
        Binding(
            "a",
            "source_turns",
            "ask source",
            show=False,
            tooltip="Plan as if the source could summarise, or not.",
        ),
        Binding("1", "tab(0)", "tabs", key_display="1-4", show=False, tooltip="Show a tab."),
        *(Binding(str(index + 1), f"tab({index})") for index in (1, 2, 3)),
        Binding(
            "escape",
            "back",
            "back",
            key_display="esc",
            show=False,
            tooltip="Stop planning, or go back to the list.",
        ),
    )

    @dataclass
    class Answered(Message):
        request: int
        answer: View | CtxladderError | None
        """None once there is no more to come."""

    def __init__(self, bench: Workbench, visit: Visit) -> None:
        super().__init__()
        self.view = bench.first_view
        self._bench, self._visit = bench, visit
        self._options: Options = self.view.inspection.options
        self._marks: Marks = {}
        self._shown: tuple[Options, Marks] = self._options, self._marks
        """What the view on show was made with."""
        self._tabs = [tab(self.view) for tab in (OverviewTab, LadderTab, InventoryTab, CapsuleTab)]
        self._tab: Tab = self._tabs[0]
        self._request = 0
        self._timer: Timer | None = None
        self._activity = ""
        self._failure: CtxladderError | None = None
        self._awaiting_verdict = self._wants_export = False
        self.working = True

    def compose(self) -> ComposeResult:
        yield Panel(id="verdict")
        if self._visit.note:
            yield Static(line(("demo ", "bold"), self._visit.note), id="note")
        yield Panel(id="tabs")
        yield ContentSwitcher(*self._tabs, initial=self._tab.id)
        yield Keys()

    def on_mount(self) -> None:
        self._draw_strip()
        self.action_tab(2 if self._options.plan is not None or self._options.inventory else 0)
        self.call_after_refresh(self._ask, self._request, self._options, self._marks, self.view)
        self._follow()

    def action_tab(self, index: int) -> None:
        self._tab = self._tabs[index]
        self.query_one(ContentSwitcher).current = self._tab.id
        self._tab.show(self.view)
        self._tab.take_focus()
        self.query_one("#tabs", Panel).show(self._draw_tabs)
        self.query_one(Keys).offer(self.BINDINGS[:1], vars(type(self._tab)).get("BINDINGS", ()), self.BINDINGS[1:])

    def action_budget(self, direction: int) -> None:
        budget = self._options.budget or self.view.inspection.context.budget_tokens
        steps = [step for step in _BUDGETS if (step - budget) * direction > 0]
        self._change(replace(self._options, budget=min(steps, key=lambda step: abs(step - budget), default=budget)))

    async def action_ask_budget(self) -> None:
        def accept(text: str) -> None:
            self._change(replace(self._options, budget=token_count(text) if text else None))

        await self.app.push_screen(AskScreen("Budget, such as 80k (nothing for the default)", "", accept))

    def action_target(self) -> None:
        to, first = next_target(self._options.to), self._bench.first_view.inspection.options
        # A model that was named belongs to the client that it was named for.
        self._change(replace(self._options, to=to, model=first.model if to == first.to else None))

    def action_policy(self) -> None:
        self._change(replace(self._options, policy=other_policy(self._options.policy)))

    def action_raw_history(self) -> None:
        self._change(replace(self._options, raw_history=not self._options.raw_history))

    def action_source_turns(self) -> None:
        self._change(replace(self._options, allow_source_turns=not self._options.allow_source_turns))

    @on(InventoryTab.Chose)
    def _chose(self, event: InventoryTab.Chose) -> None:
        self._marks = event.marks
        self._change(replace(self._options, plan=event.plan))

    def action_export(self) -> None:
        self._wants_export = self._awaiting_verdict
        if not self._wants_export and self.app.screen is self:
            self.app.push_screen(ExportScreen(self.view.inspection, self._visit.export_folder))

    def action_back(self) -> None:
        if self._awaiting_verdict and self._marks is self._shown[1]:
            self._options, self._wants_export = self._shown[0], False
            self._restart("", known=self.view)
        elif self.app.can_go_back:
            self.app.pop_screen()

    def _change(self, options: Options) -> None:
        self._options = options
        budget = f", budget {options.budget:,}" if options.budget else ""
        self._restart(f"planning for {options.to}{budget}…")

    def _restart(self, activity: str, known: View | None = None) -> None:
        self.workers.cancel_group(self, "ask")
        if self._timer:
            self._timer.stop()
        self._request += 1
        self._activity, self._awaiting_verdict, self.working = activity, known is None, True
        self._draw_strip()
        request = self._request, self._options, self._marks, known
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
        self.working = answer is not None
        if isinstance(answer, View):
            self.view, self._shown, self._failure, self._activity = (
                answer,
                (self._options, self._marks),
                None,
                "",
            )
            self._tab.show(answer)
            self.query_one("#tabs", Panel).on_resize()
        elif answer:
            if not self._failure:
                tell(self, answer)
            self._failure, self._activity, self._wants_export = answer, "not up to date", False
        self._awaiting_verdict = False
        self._draw_strip()
        if self._wants_export:
            self.action_export()

    @work(group="follow")
    async def _follow(self) -> None:
        async for _ in changes_or_ticks([self._visit.path.absolute().parent], seconds=1, recursive=False):
            # A growing file never cancels planning, or a busy session would never get a verdict.
            if not self.working and self.view.is_outdated(self.app.clock()):
                self._restart(self._activity)

    def _draw_progress(self, request: int, share: float) -> None:
        if request == self._request and self.working:
            self._draw_strip(f"{self._activity or 'working…'} {share:.0%}")

    def _draw_strip(self, progress: str = "") -> None:
        view, activity = self.view, progress or self._activity
        self.query_one("#verdict", Panel).show(
            lambda width: verdict_strip(view.inspection.report, view.now, activity, width)
        )

    def _draw_tabs(self, width: int) -> Content:
        labels = (
            line(
                (
                    f" {index + 1} {str(tab.id).title()} ",
                    "bold reverse $text-primary" if tab is self._tab else MUTED,
                )
            ).stylize(f"@click=screen.tab({index})")
            for index, tab in enumerate(self._tabs)
        )
        back = line(("esc back", MUTED)).stylize("@click=screen.back") if self.app.can_go_back else ""
        count = len(self.view.inspection.report.findings)
        findings = line((f"{counted(count, 'finding')}  " * bool(count), WARN)).stylize("@click=screen.tab(0)")
        return spread(Content(" ").join(labels), line(findings, back), width)
