"""Finds text in sessions and in all that lies behind them: before their compactions, and down their lineage.

A search cannot tell who asks, so it masks every secret.

Which sessions a search may read. An export whose session is gone is read as one with no entries of its own.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path

from ctxladder_core.agents.registry import SOURCES
from ctxladder_core.base.errors import CtxladderError, InputError, Refusal
from ctxladder_core.base.masks import KnownSecrets, has_masks, unmasked
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import BOILERPLATE, OPAQUE, PROMPT, REPLY, SUMMARY
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Conversation, Lineage
from ctxladder_core.store.folder import ExportFolder, exports_in
from ctxladder_core.store.formats import teach, values_of
from ctxladder_core.store.past import every_entry, stored_past_of
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.exports import Listings, listings_by_id
from ctxladder_core.usecases.masking import SCANNED_CHARS, likely_sources
from ctxladder_core.usecases.restore import whole_results
from ctxladder_core.usecases.search_ranking import Ranking
from ctxladder_core.usecases.search_texts import Describe, Text, session_texts, stored_texts
from ctxladder_core.usecases.sessions import LAST, listings_of, locate_session, read_session, summaries


class Project:
    """The current folder; and, since an agent's shell wanders, the one above it that the work began in."""

    def __init__(self) -> None:
        self._here = Path.cwd()
        # A home folder may be a repository too, and is no project.
        above = [parent for parent in self._here.parents if not Path.home().resolve().is_relative_to(parent)]
        self._upwards = [self._here, *above]

    def holds(self, session: Conversation) -> bool:
        folder = _folder_of(session)
        return folder == self._here or (folder in self._upwards and folder in self._above)

    @cached_property
    def _above(self) -> Sequence[Path | None]:
        """As far as the top of a repository. Outside one, the folder of the session that `last` means."""
        for top, folder in enumerate(self._upwards):
            if os.path.lexists(folder / ".git"):
                return self._upwards[: top + 1]
        try:
            return [_folder_of(read_session(locate_session(LAST)))]
        except CtxladderError:
            stored = {_folder_of(_what_is_left(export)) for export in exports_in(Store().folder)}
            return [folder for folder in self._upwards if folder in stored][:1]

    def sessions(self) -> Iterator[Conversation]:
        """The latest first, and then the exports that only the store has. One that cannot be read is passed over."""
        found: set[str] = set()
        for listing, summary in summaries(listings_of()):
            with suppress(CtxladderError):
                if self.holds(summary) and self.holds(session := read_session(listing.location)):
                    found.add(session.id)
                    yield session
        for export in sorted(exports_in(Store().folder), key=ExportFolder.created_at, reverse=True):
            left = _what_is_left(export)
            if left.lineage and found.isdisjoint((left.id, left.lineage.source_id)) and self.holds(left):
                yield left

    def session(self, name: str) -> Conversation:
        """The refusal is the same whatever lies outside, so it tells nothing about that."""
        with suppress(CtxladderError):
            if self.holds(session := session_named(name)):
                return session
        message = f"{clip(name, 200)}: names no one session of {self._here}, and --this-project reads no other"
        raise Refusal("OTHER_PROJECT", message)


def session_named(name: str) -> Conversation:
    """A session; or failing that, what the store has of the export with that id, prefix or path."""
    try:
        return read_session(locate_session(name))
    except InputError as error:
        path = Path(name).absolute()
        exports = [
            export
            for export in exports_in(Store().folder)
            if export.session_id.startswith(name) or (export.manifest and export.manifest.path == path)
        ]
        if len(exports) != 1 or not name or error.code == "AMBIGUOUS":
            raise
        return _what_is_left(exports[0])


def _what_is_left(export: ExportFolder) -> Conversation:
    """Its stored calls are those of its source's agent. The first release recorded neither that nor the folder."""
    lineage, cwd = (export.manifest.lineage, export.manifest.cwd) if export.manifest else (None, "")
    agent = lineage.source_provider if lineage and lineage.source_provider in SOURCES else next(iter(SOURCES))
    return Conversation(export.session_id, agent, (), path=str(export.path), cwd=cwd, lineage=lineage)


def _folder_of(session: Conversation) -> Path | None:
    is_usable = Path(session.cwd).is_absolute() and "\0" not in session.cwd
    return Path(os.path.realpath(session.cwd)) if is_usable else None


USUAL_LIMIT = 10
_EXCERPT_CHARS = 520
_MATCH_CHARS = 710
"""With its label and its command. Ten of them, as they are printed, stay under 8,000 characters."""
_WEIGHTS = {PROMPT: 1.4, REPLY: 1.4, SUMMARY: 1.2, BOILERPLATE: 0.5, OPAQUE: 0.5}
_ECHO = 0.1
"""The weight of a search that an agent ran, and of its output: these match best, and add nothing."""
_SEARCH = "ctxladder search"


@dataclass(frozen=True, slots=True)
class Match:
    session_id: str
    turn: int | None
    what: str
    text: str
    command: str
    """Prints the whole entry."""
    entry: int | None
    """Its number, if it is in that session itself and not in the store."""
    whole: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Found:
    matches: tuple[Match, ...]
    sessions: int
    findings: tuple[Finding, ...]
    """What could not be searched."""


def search_sessions(
    sessions: Iterable[Conversation],
    query: str,
    limit: int = USUAL_LIMIT,
    *,
    within: Project | None = None,
    store: Store | None = None,
    progress: Progress = no_progress,
) -> Found:
    """The best matches in all of `sessions`. With `within`, no lineage is followed out of that project."""
    if not query.strip() or limit < 1:
        raise InputError("BAD_OPTION", "a search needs a query, and a limit of at least 1")
    known = KnownSecrets()
    ranking, walk = Ranking[Describe](query, limit, known.mask), _Walk(store or Store(), within, known, progress)
    for session in sessions:
        for text, kind, call, describe in walk.texts(session):
            if counted := ranking.count(text):
                ranking.offer(text, counted, _ECHO if _SEARCH in call else _WEIGHTS.get(kind, 1), describe)
    # A reply may repeat a password that only another entry shows to be one. Few sessions are worth scanning for that.
    scanned: set[Conversation] = set()
    while shown := {excerpt.origin().session for excerpt in ranking.excerpts(_EXCERPT_CHARS)} - scanned:
        for session in shown:
            walk.learn_secrets(session)
        scanned |= shown
        ranking.mask_again()
    matches = _matches(ranking, _EXCERPT_CHARS, known)
    # A session that is known only by a long path makes every command long.
    room = _MATCH_CHARS - max((len(match.what + match.command) for match in matches), default=0)
    if room < _EXCERPT_CHARS:
        matches = _matches(ranking, max(room, _EXCERPT_CHARS // 3), known)
    return Found(tuple(matches), len(walk.sessions), tuple(walk.findings))


def _matches(ranking: Ranking[Describe], width: int, known: KnownSecrets) -> list[Match]:
    matches = []
    for excerpt in ranking.excerpts(width):
        at = excerpt.origin()
        # The text may be of an export that stayed with its provider, which need not be the one that asks.
        command = f"{at.command} --mask" if at.entry is None and has_masks(excerpt.whole) else at.command
        matches.append(
            Match(at.session.id, at.turn, at.what(known.mask), excerpt.text, command, at.entry, excerpt.whole)
        )
    return matches


def masked_entry(session: Conversation, number: int) -> str:
    text, known = _entry_text(session, number), KnownSecrets()
    _Walk(Store(), None, known, no_progress).learn_secrets(session)
    return known.mask(text)


def exact_entry(session: Conversation, number: int) -> str:
    """With its secrets, also those that an export masked in it."""
    return unmasked(_entry_text(session, number), values_of(stored_past_of(session, Store()).masks))


def _entry_text(session: Conversation, number: int) -> str:
    entry = next((entry for entry in every_entry(session) if entry.number == number), None)
    if entry is None:
        raise InputError("NOT_FOUND", f"{session.path}: has no entry {number}")
    return session.readable(whole_results(session).get(number, entry))


class _Walk:
    """Goes through each session and each stored text once."""

    def __init__(self, store: Store, within: Project | None, known: KnownSecrets, progress: Progress) -> None:
        self._store, self._within, self._known, self._progress = store, within, known, progress
        self._stored: set[str] = set()
        self.sessions: set[str] = set()
        self.findings: list[Finding] = []

    def texts(self, session: Conversation) -> Iterator[Text]:
        if session.path in self.sessions:
            return
        self.sessions.add(session.path)
        past = stored_past_of(session, self._store)
        self.findings += past.findings
        teach(self._known, past.masks)
        try:
            yield from session_texts(session, cache(partial(self._show_command, session)), self._progress)
            yield from stored_texts(session, past, self._stored, self._progress)
        except CtxladderError as error:
            self.findings.append(Finding("NOT_SEARCHED", None, f"Part of {clip(session.id, 40)} is missed: {error}."))
        lineage = past.manifest.lineage if past.manifest else session.lineage
        if not past.is_whole and (source := self._source_of(lineage)):
            yield from self.texts(source)

    def learn_secrets(self, session: Conversation) -> None:
        """From the session; and from its store, unless its export has those secrets on record."""
        past, room = stored_past_of(session, self._store), SCANNED_CHARS
        teach(self._known, past.masks)
        with suppress(CtxladderError):  # What cannot be read cannot be shown either.
            for entry in reporting(list(likely_sources(session)), self._progress, 16):
                self._known.learn(session.read(entry))
            for text, *_ in () if past.masks else stored_texts(session, past, set(), self._progress):
                self._known.learn(text)
                if (room := room - len(text)) < 0:
                    break

    @cached_property
    def _listings(self) -> Listings:
        return listings_by_id()

    def _source_of(self, lineage: Lineage | None) -> Conversation | None:
        if lineage and (listed := self._listings.get(lineage.source_id)):
            with suppress(CtxladderError):
                source = read_session(listed[1].location)
                return source if not self._within or self._within.holds(source) else None
        return None

    def _show_command(self, session: Conversation) -> list[str]:
        _, listing = self._listings.get(session.id, (None, None))
        name = session.id if listing and listing.location == Path(session.path) else session.path
        is_here = (self._within or Project()).holds(session)
        return [*_SEARCH.split(), *(["--this-project"] if is_here else []), "--in", name, "--entry"]
