"""The source of an agent that keeps each session in a file of its own."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ctxladder_core.agents.kit.reader import EntryReader
from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.agents.source import Listing, Source
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.records.files import Sample, file_version
from ctxladder_core.records.json_lines import Ancestor, JsonLinesSession, head_and_tail
from ctxladder_core.records.session import DocumentSession, OpenSession

if TYPE_CHECKING:
    from ctxladder_core.agents.kit.redaction import AllowList


class FileSource(Source):
    reader: ClassVar[type[EntryReader]]

    def files(self) -> dict[str, Path]:
        """The file of each session on this machine, by id."""
        return {}

    def titles(self) -> dict[str, str]:
        """The titles that the agent keeps outside its session files, by id."""
        return {}

    def ancestors(self, path: Path, findings: Findings) -> list[Ancestor]:
        """The files to read before `path`, oldest first."""
        return []

    def origin(self, location: Path) -> Path | None:
        return next((ancestor.path for ancestor in self.ancestors(location, Findings())), None)

    @abstractmethod
    def allow_list(self, path: Path) -> "AllowList":
        """What survives when the session at `path` is redacted. Import it here: no other command needs it."""

    def listings(self) -> Iterable[Listing]:
        return self.listings_of(self.files())

    def listings_of(self, files: dict[str, Path]) -> Iterable[Listing]:
        titles = self.titles()
        for session_id, path in files.items():
            try:
                status = path.stat()
                modified, size, changed = status.st_mtime_ns, status.st_size, status.st_ctime_ns
            except OSError:  # Reading it will say why.
                modified = size = changed = 0
            yield Listing(session_id, path, modified, size, titles.get(session_id, ""), changed_ns=changed)

    def open(self, location: Path, toolbox: Toolbox, sample: Sample | None) -> OpenSession:
        return self._open(location, sample, partial(self.reader, location, toolbox))

    def open_branch(self, location: Path, toolbox: Toolbox, sample: Sample | None, leaf: str) -> OpenSession:
        if not self.reader.has_branches:
            return super().open_branch(location, toolbox, sample, leaf)

        def new_reader() -> EntryReader:
            reader = self.reader(location, toolbox)
            reader.leaf = leaf
            return reader

        return self._open(location, sample, new_reader)

    def _open(self, location: Path, sample: Sample | None, new_reader: Callable[[], EntryReader]) -> OpenSession:
        if sample and sample.is_document:
            return DocumentSession(location, new_reader)
        return JsonLinesSession(location, new_reader, self.ancestors)

    def summarise(self, location: Path, toolbox: Toolbox) -> Conversation | None:
        return head_and_tail(location, partial(self.reader, location, toolbox), self.origin(location))

    def version(self, location: Path) -> tuple[int, ...]:
        return file_version(location.stat())

    def redact(self, location: Path, out: Path, toolbox: Toolbox, sample: Sample | None) -> list[Path]:
        from ctxladder_core.agents.kit.redaction import Redactor, redact_files

        ancestors, is_document = self.ancestors(location, Findings()), bool(sample and sample.is_document)
        return redact_files(location, ancestors, out, Redactor(self.allow_list(location), toolbox.names), is_document)
