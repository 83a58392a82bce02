"""A client may keep a long result in a file beside the session, and sweep that file away after some weeks."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.base.reading import reporting_reads
from ctxladder_core.conversation.entry import Entry, OutsideSpan, digest
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.shrink.stand_ins import Wording, stand_in


class _SideFile(OutsideSpan, frozen=True, gc=False):
    path: str

    def read(self) -> str:
        with reporting_reads(Path(self.path)):
            return Path(self.path).read_bytes().decode(errors="replace")


def whole_results(conversation: Conversation) -> dict[int, Entry]:
    """Each result that is only a preview, with its side file as its body, by number."""
    wholes = {}
    for entry in conversation.entries if conversation.side_files else ():
        if name := conversation.side_files.get(entry.number):
            with suppress(OSError):  # It has been swept, and the preview is all there is.
                size, span = Path(name).stat().st_size, _SideFile(entry.span.line, name)
                wholes[entry.number] = replace(entry, span=span, chars=size, digest=digest(name), text=None)
    return wholes


def with_recall(preview: Entry, whole: Entry, conversation: Conversation) -> Entry:
    """The preview, under a notice that recalls the whole result."""
    notice = Wording().notice("stored all of this output")
    return replace(stand_in(preview, f"{notice}\n{conversation.read(preview)}"), stands_for=(whole,))
