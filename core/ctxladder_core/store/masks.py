"""What an export records about secrets: what each mask stands for, and who has seen it. This is a stored format.

An export that stays with the only provider that has seen any of it has no such record, and neither has one that
an earlier release wrote.
"""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path
from typing import Final, Literal

import msgspec

from ctxladder_core.base.masks import KnownSecrets

MASKS: Final = "masks.json"


class Secret(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    value: str
    seen_by: tuple[str, ...]
    """Recipients, as `Target` names them."""


class Masks(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    version: Literal[1] = 1
    is_masked: bool = True
    """Whether `recall` masks the export's texts. They may hold secrets that were never looked for."""
    secrets: tuple[Secret, ...] = ()
    call_ids: tuple[str, ...] = ()
    """The calls in which, or in whose results, we put masks. In any other, a mask is really there."""
    sent_to: tuple[tuple[int, str], ...] = ()
    """Who was sent the stored entries: from each of these places in the index on, that recipient."""

    def recipient_at(self, place: int) -> str:
        at = bisect_right(self.sent_to, place, key=itemgetter(0))
        return self.sent_to[at - 1][1] if at else ""

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def read_masks(folder: Path) -> Masks | None:
    """None if there is no record. One that cannot be read restores nothing, and still has `recall` mask."""
    try:
        return msgspec.json.decode((folder / MASKS).read_bytes(), type=Masks)
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        return Masks()


def combined(records: Iterable[Masks | None]) -> Masks | None:
    """What several exports know between them. Their places have nothing in common, so those are left out."""
    present = [record for record in records if record]
    if not present:
        return None
    return Masks(
        is_masked=any(record.is_masked for record in present),
        secrets=tuple({secret.id: secret for record in present for secret in record.secrets}.values()),
        call_ids=tuple({call_id: None for record in present for call_id in record.call_ids}),
    )


def values_of(record: Masks | None) -> dict[str, str]:
    """By the id of its mask."""
    return {secret.id: secret.value for secret in record.secrets} if record else {}


def teach(known: KnownSecrets, record: Masks | None) -> None:
    for mask_id, value in values_of(record).items():
        known.add(value, mask_id)
