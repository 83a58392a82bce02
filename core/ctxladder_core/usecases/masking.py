"""Masks, in an export, each secret that its recipient has not seen; and puts back each that it has.

Whole entries are masked before the ladder sees them. So no excerpt can hold a part of a secret, and the budget
counts the masks. Of a very large session only the end is scanned beforehand, and then whatever a plan of the context
turns out to have read or kept. If that changes an entry, the context is planned again.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, groupby

import msgspec
from msgspec import field
from msgspec.structs import asdict, replace

from ctxladder_core.agents.kit.reader import EntryMaker, Piece
from ctxladder_core.base.masks import (
    ID_DIGITS,
    KnownSecrets,
    Occurrence,
    detected,
    has_masks,
    mask_ids_in,
    mask_of,
    unmasked,
    with_masks,
    without_a_cut_secret,
)
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.base.text import counted
from ctxladder_core.conversation.activity import last_turn, unanswered
from ctxladder_core.conversation.entry import CALL, LEFT_BEHIND, OWN_TEXT, Act, Entry
from ctxladder_core.conversation.model import RESTORED, Conversation, Finding, Findings, count_spoken
from ctxladder_core.shrink.context import ContextPlan
from ctxladder_core.shrink.target import Target
from ctxladder_core.store.formats import Masks, Secret, teach
from ctxladder_core.store.texts import StoredPast, every_entry
from ctxladder_core.usecases.texts import is_text, likely_sources

_TITLE_MASK = "[masked]"
_MASK_OR_ITS_START = re.compile(r"\[secret [^\[\]]{0,30}(?:\]|…$)")


class _Watched(Conversation, frozen=True):
    """Notes which of its entries are read."""

    numbers: set[int] = field(default_factory=set)
    call_ids: set[str] = field(default_factory=set)

    def read(self, entry: Entry) -> str:
        self.numbers.add(entry.number)
        self.call_ids.add(entry.call_id)
        return Conversation.read(self, entry)


class Masking:
    """One conversation on its way to one target. `conversation` and `target` are as the ladder is to see them."""

    def __init__(
        self, source: Conversation, past: StoredPast, target: Target, keeps_secrets: bool, progress: Progress
    ) -> None:
        """`source` has had its originals restored."""
        self._source, self._target, self._keeps_secrets, self._progress = source, target, keeps_secrets, progress
        self._earlier = past.masks or Masks(is_masked=False, sent_to=_unrecorded(past, source, target))
        self._carried_from = self._carried_unmasked(past)
        self._known = KnownSecrets()
        teach(self._known, self._earlier)
        self._seen_by = {secret.value: set(secret.seen_by) for secret in self._earlier.secrets}
        self._taken_ids = {secret.id for secret in self._earlier.secrets}
        self._scanned: dict[int, tuple[Entry, list[Occurrence]]] = {}
        self._with_masks: set[int] = set()
        self._rewritten: dict[int, Entry] = {}
        self._originals: dict[tuple[int, int], Entry] = {}
        self.conversation, self.target = source, target
        recipients = {target.source_recipient, *(recipient for _, recipient in self._earlier.sent_to)}
        self._is_needed = past.masks is not None or recipients != {target.recipient}
        if self._is_needed:
            for rule in target.rules:
                self._note(detected(rule.text), rule.path, [target.source_recipient])
            self._note(detected(f"{target.own_words}\n{target.checkout}"), "the note", ())
            self._scan([*likely_sources(source), *unanswered(last_turn(source.entries))])

    def catch_up(self, plan: ContextPlan) -> bool:
        """Scan what `plan` drew on. True if the context has to be planned again."""
        watched = self.conversation
        if not isinstance(watched, _Watched):
            return False
        numbers = watched.numbers | {entry.number for entry in plan.history if not entry.stands_for}
        call_ids = watched.call_ids - {""}
        # The note names the files that were edited, without reading those calls.
        names_a_secret = plan.hand_over and self._hidden_in(plan.hand_over)
        before = self._rewritten, self.target
        self._scan(
            entry
            for entry in every_entry(self._source)
            if entry.number in numbers
            or (entry.kind is CALL and (entry.call_id in call_ids or (names_a_secret and entry.act is Act.EDIT)))
        )
        return (self._rewritten, self.target) != before

    def exact(self, entry: Entry) -> str:
        """An entry's body as the source has it, which is what the store keeps."""
        return self._source.read(self._originals.get((entry.number, entry.digest), entry))

    def title(self, title: str) -> str:
        """A title has no room for a whole mask."""
        if not self._is_needed:
            return title
        title = _MASK_OR_ITS_START.sub(_TITLE_MASK, with_masks(title, self._hidden_in(title), lambda _: _TITLE_MASK))
        return without_a_cut_secret(title, filter(self._is_hidden, self._seen_by), _TITLE_MASK)

    def count(self, plan: ContextPlan) -> int:
        """How many different secrets are masked in what the target gets."""
        entries = plan.history if self.target.has_masks else ()
        texts = (self._source.read(each) for each in entries if each.text or each.number in self._with_masks)
        return len(self._taken_ids.intersection(mask_id for text in texts for mask_id in mask_ids_in(text)))

    def record(self, plan: ContextPlan, timeline: Sequence[Entry], stores: bool) -> Masks | None:
        """For the export's folder. `timeline` has the entry at each place of its index."""
        if not self._is_needed:
            return None
        earlier = {secret.value for secret in self._earlier.secrets}
        secrets = [
            Secret(self._known.ids[value], value, tuple(sorted(recipients)))
            for value, recipients in self._seen_by.items()
            if stores or value in earlier
        ]
        call_ids = [entry.call_id for entry in plan.unshrunk if entry.call_id and entry.number in self._rewritten]
        runs = groupby(range(len(timeline)), lambda place: self._recipient_of(timeline[place]))
        return Masks(
            is_masked=not self._keeps_secrets,
            secrets=tuple(secrets),
            call_ids=tuple(dict.fromkeys([*self._earlier.call_ids, *call_ids])),
            sent_to=tuple((next(places), recipient) for recipient, places in runs),
        )

    def _scan(self, entries: Iterable[Entry]) -> None:
        new = {entry.number: entry for entry in entries if entry.number not in self._scanned and is_text(entry)}
        if self._scanned and not new:
            return
        remembered = _scans_of(self._source.path)
        for _, entry in reporting(sorted(new.items()), self._progress, 16):
            if entry.digest not in remembered:
                text = self._source.read(entry)
                remembered[entry.digest] = detected(text), has_masks(text)
            shown, is_masked = remembered[entry.digest]
            self._scanned[entry.number] = entry, shown
            self._note(shown, str(entry.number), ())
            if is_masked:
                self._with_masks.add(entry.number)
        self._rewrite()

    def _rewrite(self) -> None:
        """Who has seen a secret is known only once it has been found in every entry."""
        holding: list[tuple[Entry, list[Occurrence]]] = []
        for entry, shown in reporting(list(self._scanned.values()) if self._seen_by else [], self._progress, 16):
            found = self._known.all_in(self._source.read(entry), shown)
            self._note(found, str(entry.number), self._witnesses(entry))
            if (found or entry.number in self._with_masks) and entry.kind not in LEFT_BEHIND:
                holding.append((entry, found))
        returning = {secret.id: secret.value for secret in self._earlier.secrets if not self._is_hidden(secret.value)}
        ours, make = set(self._earlier.call_ids), EntryMaker(self._source.provider, Findings())
        self._rewritten, masked = {}, self._with_masks - {entry.number for entry, _ in holding}
        for entry, found in reporting(holding, self._progress, 16):
            original = self._source.read(entry)
            text = self._masked(original, found)
            if not entry.call_id or entry.call_id in ours or entry.subject == OWN_TEXT:
                text = unmasked(text, returning, is_script=entry.kind is CALL)
            if has_masks(text):
                masked.add(entry.number)
            if text != original:
                self._rewritten[entry.number] = new = _with_body(entry, text, make)
                self._originals[new.number, new.digest] = entry
        given, hide = self._target, self._without_secrets
        rules = tuple(msgspec.structs.replace(rule, text=hide(rule.text)) for rule in given.rules)
        target = replace(given, rules=rules, own_words=hide(given.own_words), checkout=hide(given.checkout))
        self.target = replace(target, has_masks=bool(masked) or target != given)
        self.conversation = _watched(self._source, self._rewritten)

    def _without_secrets(self, text: str) -> str:
        return self._masked(text, self._hidden_in(text))

    def _note(self, found: Sequence[Occurrence], where: str, witnesses: Iterable[str]) -> None:
        """An id comes from where its secret was first found. So it hides the value, and is the same in every run."""
        for ordinal, each in enumerate(found):
            if each.value not in self._seen_by:
                names = (f"{self._source.id} {where} {ordinal} {attempt}" for attempt in count())
                ids = (hashlib.sha256(name.encode(errors="replace")).hexdigest()[:ID_DIGITS] for name in names)
                self._known.add(each.value, next(mask_id for mask_id in ids if mask_id not in self._taken_ids))
                self._taken_ids.add(self._known.ids[each.value])
            self._seen_by.setdefault(each.value, set()).update(witnesses)

    def _is_hidden(self, value: str) -> bool:
        return not self._keeps_secrets and self._target.recipient not in self._seen_by.get(value, ())

    def _hidden_in(self, text: str) -> list[Occurrence]:
        return [each for each in self._known.all_in(text, detected(text)) if self._is_hidden(each.value)]

    def _masked(self, text: str, found: Iterable[Occurrence]) -> str:
        hidden = (each for each in found if self._is_hidden(each.value))
        return with_masks(text, hidden, lambda each: mask_of(self._known.ids.get(each.value, "")))

    def _recipient_of(self, entry: Entry) -> str:
        """Who was sent an entry as it is."""
        is_restored = entry.number >= RESTORED
        return self._earlier.recipient_at(entry.number - RESTORED) if is_restored else self._target.source_recipient

    def _witnesses(self, entry: Entry) -> list[str]:
        return list(filter(None, (self._recipient_of(entry), self._carried_from.get(entry.number))))

    def _carried_unmasked(self, past: StoredPast) -> dict[int, str]:
        """An export without a record masked nothing, so its source's recipient has seen all that it carried."""
        recipient = self._earlier.recipient_at(0)
        if past.masks or not past.manifest or recipient == self._target.source_recipient:
            return {}
        return dict.fromkeys(_first_spoken(self._source.entries, past.manifest.lineage.spoken), recipient)


def say_masked(plan: ContextPlan, stores: bool) -> tuple[Finding, ...]:
    if not plan.secrets_masked:
        return ()
    way_back = "`ctxladder reveal ID` prints what a mask stands for" if stores else "new masks are final"
    message = (
        f"Masked {counted(plan.secrets_masked, 'secret')}, which the new session's provider has not seen. "
        f"`--keep-secrets` leaves secrets in; {way_back}."
    )
    return (Finding("SECRETS_MASKED", None, message),)


def _unrecorded(past: StoredPast, source: Conversation, target: Target) -> tuple[tuple[int, str], ...]:
    """Who was sent what an export without a record stored. Of another agent, only the name is known."""
    if not past.manifest:
        return ()
    agent = past.manifest.lineage.source_provider
    return ((0, target.source_recipient if agent == source.provider else agent),)


def _first_spoken(entries: Sequence[Entry], spoken: int) -> Iterator[int]:
    """The numbers of the file's own entries, as far as so many prompts, replies and calls reach."""
    for entry in (entry for entry in entries if entry.number < RESTORED):
        if (spoken := spoken - count_spoken((entry,))) < 0:
            return
        yield entry.number


@lru_cache(maxsize=1)
def _scans_of(path: str) -> dict[int, tuple[list[Occurrence], bool]]:
    """By a body's digest, its secrets and whether it has masks. The inspector asks again whenever an option changes."""
    return {}


def _with_body(entry: Entry, text: str, make: EntryMaker) -> Entry:
    """A subject is cut from the body, so it is made again too."""
    piece = Piece(entry.kind, text, entry.call_id, entry.tool, text if entry.freeform else None, entry.failed)
    made = make.entry(piece, entry.span, 0)
    return msgspec.structs.replace(
        entry, text=text, chars=made.chars, weight=made.weight, digest=made.digest, subject=made.subject,
        extra_bytes=made.extra_bytes,
    )  # fmt: skip


def _watched(source: Conversation, rewritten: dict[int, Entry]) -> _Watched:
    def swapped(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
        return tuple([rewritten.get(entry.number, entry) for entry in entries]) if rewritten else entries

    compactions = tuple(replace(each, history=swapped(each.history)) for each in source.compactions)
    source = replace(source, entries=swapped(source.entries), compactions=compactions)
    return _Watched(**asdict(source))
