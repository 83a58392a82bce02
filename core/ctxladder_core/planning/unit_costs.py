"""What a session's units cost.

A saved plan is bound to these figures, so for an unchanged session they are the same in every release. They keep
the weights and the calibration of inventory format 1, while the pressure and the budget follow better estimates.
"""

from dataclasses import replace

from msgspec import structs

from ctxladder_core.conversation.entry import OPAQUE, REASONING, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.weight import inventory_weight
from ctxladder_core.models.calibration import calibrate, calibrated_from
from ctxladder_core.models.meter import Meter

_RESULT_BYTES = 48_000
"""Where an agent cuts results at all, format 1 takes it to cut them here."""


def inventory_meter(conversation: Conversation, table: Meter) -> Meter:
    """The rates that units are counted at. `table` has those of the session's model."""
    table = replace(table, result_bytes=_RESULT_BYTES if table.result_bytes else None)
    start = calibrated_from(conversation, table)
    recent = (reweighed(entry, inventory_weight(conversation.read(entry))) for entry in conversation.entries[start:])
    return calibrate(replace(conversation, entries=(*conversation.entries[:start], *recent)), table).meter


def reweighed(entry: Entry, weight: int) -> Entry:
    """`entry` with the inventory's weight of its text, if its text is what it is weighed by."""
    is_text = not (entry.picture or entry.sealed or entry.kind in (REASONING, OPAQUE))
    return structs.replace(entry, weight=weight) if is_text else entry
