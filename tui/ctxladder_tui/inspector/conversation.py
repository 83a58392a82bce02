"""The Conversation tab: the turns, or the matches of a search, beside the conversation itself."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.conversation.entry import Entry, Kind
from ctxladder_core.usecases.transcript import Transcript, TranscriptItem, Turn
from ctxladder_core.usecases.workbench import Hit, hits_in
from ctxladder_tui import phrases
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector.tab import MARK_HINTS, MarkingTab
from ctxladder_tui.inspector.transcript import TranscriptView, fate_word, verb
from ctxladder_tui.screens.dialogs import AskScreen, ReaderScreen, tell
from ctxladder_tui.widgets.drawing import MUTED, WARN, hints, line, spread
from ctxladder_tui.widgets.panels import in_order
from ctxladder_tui.widgets.rows import Rows

_WIDE_LIST = 40


class ConversationTab(MarkingTab):
    NAME, TITLE = "conversation", "Conversation"
    BINDING_GROUP_TITLE = "Conversation"
    BINDINGS = in_order(
        Binding("slash", "search", "search", id="conversation.search", tooltip="Search it all, removed text too."),
        Binding(
            "m", "switch", "as sent", False, id="conversation.as-sent",
            tooltip="Switch between the whole session and exactly what the next model will get.",
        ),
        Binding("right,l", "read", "read", False, id="conversation.read", tooltip="Go into the conversation."),
        Binding("left,h", "list", "turns", False, id="conversation.turns", tooltip="Go back to the list."),
        Binding("enter", "open", "unfold", False, id="conversation.unfold", tooltip="Unfold an entry, or fold it."),
        Binding("n", "match(1)", "next match", False, id="conversation.next", tooltip="Go to the next match."),
        Binding("N", "match(-1)", "previous match", False, id="conversation.previous", tooltip="The match before."),
    )  # fmt: skip

    _as_sent = False
    _hit: Hit | None = None
    _turn = 0
    """The index of the turn that the list and the text agree on. Whichever leaves it, the other follows."""

    def compose(self) -> ComposeResult:
        self._turns: Rows[Turn] = Rows(self._draw_turn, id="turns")
        self._hits: Rows[Hit] = Rows(self._draw_hit, id="hits")
        self._text = TranscriptView(self.view, self._draw_standing, id="text")
        self._turns.border_title = "Turns"
        self._turns.border_subtitle = hints(("→", "read"))
        self._hits.border_subtitle = hints(("A", "select all"), ("esc", "close"))
        self._text.border_subtitle = MARK_HINTS
        self._hits.display = False
        self._carried_turns: set[int] = set()
        yield Horizontal(*(rows.add_class("boxed") for rows in (self._turns, self._hits, self._text)))

    @property
    def _list(self) -> Rows[Any]:
        return self._hits if self._text.words else self._turns

    @property
    def main(self) -> Rows[Any]:
        return self._text if self.screen.focused is self._text else self._list

    def draw(self) -> None:
        transcript, shown = self.view.carried if self._as_sent else self.view.transcript, self._text.items
        if transcript is not self._text.transcript or not shown:
            last_turn = transcript.turns[-1].start if transcript.turns else 0
            place = transcript.place_like(self._text.transcript, self._text.cursor) if shown else last_turn
            self._text.open(transcript, self.view, place)
            self._turn = max(0, transcript.turn_at(self._text.cursor))
            self._turns.show(transcript.turns, self._turn)
            self._follow_text()
        self._carried_turns = {turn.number for turn in self.view.carried.turns}
        self.draw_choices()

    def reveal(self, entry: Entry) -> None:
        self._unfold(entry)
        self.action_read()

    def go_back_to(self, moment: datetime) -> None:
        earlier = [turn.start for turn in self.view.transcript.turns if turn.time and turn.time <= moment]
        self._text.move_to(max(earlier, default=0))

    def search(self, words: str) -> None:
        self._text.words = words
        self._turns.display, self._hits.display = not words, bool(words)
        self._hits.when_empty, self._hits.border_title = "Searching…", line(f'"{words}"')
        self._hits.show((), 0)
        self.workers.cancel_group(self, "search")
        if words:
            self._search(self.view.transcript, words)
        self.action_list()
        self._text.refresh()

    def selected_units(self) -> Sequence[str]:
        transcript, rows = self._text.transcript, self.main
        if not (chosen := rows.selected):
            return ()
        if rows is self._hits:
            return self.view.unit_ids(filter(None, (self._hits.items[index].entry for index in chosen)))
        if rows is self._turns:
            chosen = range(transcript.turns[chosen[0]].start, transcript.turns[chosen[-1]].end)
        return self.view.unit_ids(transcript.entries(chosen.start, chosen.stop))

    def step_back(self) -> bool:
        if super().step_back():
            return True
        if self.main is self._text:
            self.action_list()
        elif self._text.words:
            self.search("")
        else:
            return False
        return True

    def action_switch(self) -> None:
        self._as_sent = not self._as_sent
        self.draw()

    def action_read(self) -> None:
        self.screen.set_focus(self._text)

    def action_list(self) -> None:
        self.screen.set_focus(self._list)

    @on(Rows.Chosen)
    def action_open(self) -> None:
        if self.main is self._text:
            self._text.toggle_fold()
        elif (hit := self._hits.current) and hit.stored:
            self.app.push_screen(ReaderScreen({"Removed by an earlier export, and stored": lambda: hit.stored}))
        else:
            self.action_read()

    def action_match(self, by: int) -> None:
        if self._hits.items:
            self._hits.move_to((self._hits.cursor + by) % len(self._hits.items))

    async def action_search(self) -> None:
        await self.app.push_screen(AskScreen("Search the whole session for", self._text.words, self.search))

    @work(thread=True, group="search", description="search")
    @cancellable
    def _search(self, transcript: Transcript, words: str) -> None:
        hits: list[Hit] = []
        progress = throttled(lambda share: self.call_later(self._found, words, hits[:], share))
        try:
            hits.extend(hits_in(self.view, words, progress))
        except CtxladderError as error:
            tell(self, error)
        self.call_later(self._found, words, hits, 1)

    def _found(self, words: str, hits: list[Hit], share: float) -> None:
        if words == self._text.words:
            self._hits.when_empty = "Searching…" if share < 1 else "No match."
            self._hits.border_title = line(f'{len(hits):,} with "{words}"', f" {share:.0%}…" if share < 1 else "")
            self._hits.show(hits)

    def _unfold(self, entry: Entry) -> None:
        if self._as_sent:
            self.action_switch()
        self._text.unfold(self.view.transcript.places.get(entry.number, self._text.cursor))

    @on(Rows.Moved, "#hits")
    def _go_to_hit(self) -> None:
        if (hit := self._hits.current) and hit is not self._hit:
            self._hit = hit
            if hit.entry:
                self._unfold(hit.entry)

    @on(Rows.Moved, "#turns")
    def _go_to_turn(self) -> None:
        if (turn := self._turns.current) and self._turns.cursor != self._turn:
            self._turn = self._turns.cursor
            self._text.move_to(turn.start)

    @on(Rows.Moved, "#text")
    def _follow_text(self) -> None:
        transcript = self._text.transcript
        if not transcript.turns:
            return
        index = transcript.turn_at(self._text.cursor)
        if index != self._turn:
            self._turn = index
            self._turns.move_to(index)
        number = transcript.turns[index].number
        whose, other = ("as the next model gets it", "back") if self._as_sent else ("as it happened", "as sent")
        place = f"Turn {number}" if number else "History"
        self._text.border_title = line(f"{place}, {whose}  ", hints(("m", other)))

    def _draw_turn(self, turn: Turn, width: int) -> Content:
        stays = self._as_sent or turn.number in self._carried_turns
        time = f"{turn.time.astimezone():{'%b %d %H:%M' if width >= _WIDE_LIST else '%H:%M'}} " if turn.time else ""
        opening = turn.opening.subject if turn.opening.kind is Kind.PROMPT else verb(turn.opening)[0]
        number = f"{turn.number or '':>{len(str(self._turns.items[-1].number))}} "
        start = line((number, "bold"), (time, MUTED), (opening, "" if stays else MUTED))
        mark = line(self.mark_on(self.view.unit_ids(self._text.transcript.entries(turn.start, turn.start + 1))))
        return spread(start, mark or line((phrases.estimate(turn.tokens), MUTED)), width)

    def _draw_hit(self, hit: Hit, width: int) -> Content:
        excerpt = self._text.with_found(line(hit.excerpt))
        if hit.entry is None:
            return line(("stored ", WARN), excerpt)
        mark = line(self.mark_on(self.view.unit_ids([hit.entry])))
        fate = fate_word(self.view.fate(hit.entry)) if width >= _WIDE_LIST else ""
        return spread(line(verb(hit.entry), " ", excerpt), mark or fate, width)

    def _draw_standing(self, item: TranscriptItem, width: int) -> Content:
        mark = self.mark_on(self.view.unit_ids(item.entries))
        is_ours = item.entry.number <= 0
        fate = ("added", MUTED) if is_ours else fate_word(self.view.fate_of_item(item))
        return line(mark, " ", fate, (f"{phrases.estimate(item.tokens) if item.tokens else '':>6}", MUTED))
