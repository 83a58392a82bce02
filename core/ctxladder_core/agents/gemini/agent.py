"""Gemini CLI: where its sessions are, and how a new one resumes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.gemini import config
from ctxladder_core.agents.gemini.permissions import as_policy, restrictions
from ctxladder_core.agents.gemini.reader import GeminiReader
from ctxladder_core.agents.gemini.records import MODES
from ctxladder_core.agents.gemini.tools import GeminiTools
from ctxladder_core.agents.gemini.writer import GeminiSetup, records
from ctxladder_core.agents.kit.config import SMALL_WINDOW, unknown_model
from ctxladder_core.agents.kit.writer import (
    Command,
    History,
    NewSession,
    Resume,
    ResumeRequest,
    json_lines,
    write_beside,
)
from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.conversation.permissions import Permissions, Restriction
from ctxladder_core.records.files import Sample, open_session_file
from ctxladder_core.records.json_lines import Glance
from ctxladder_core.tokens.catalogue import Maker, Model

_APPROVAL_MODES = {
    Permissions.PLAN: "plan",
    Permissions.READ_ONLY: "plan",
    Permissions.ASK: "default",
    Permissions.ACCEPT_EDITS: "auto_edit",
}
"""For any other session the person's settings decide. They cannot choose the mode that approves everything."""
_OPENING_BYTES = 512
_SESSION_ID = re.compile(rb'"sessionId": ?"([\w-]+)"')


class Gemini(Agent[GeminiSetup]):
    name, title, program = "gemini", "Gemini CLI", "gemini"
    reader, tools, maker, overhead = GeminiReader, GeminiTools(), Maker.GOOGLE, config.OVERHEAD

    def folders(self) -> list[Path]:
        return [config.projects(self.machine)]

    def files(self, archived: bool) -> dict[str, Path]:
        """The client copies a document to its project's new folder, and on resume to a log. That one counts."""
        found = () if archived else config.projects(self.machine).glob("*/chats/session-*")
        paths = [path for path in found if path.suffix in (".json", ".jsonl")]
        paths.sort(key=lambda path: (path.suffix, len(path.parents[1].name) != 64, path))
        return {_session_id(path): path for path in paths}

    def other_files(self, location: Path) -> list[Path]:
        return config.project_files(self.machine, location.parent.parent)

    def claims(self, location: Path, first: Sample | None) -> bool:
        record = first.record if first else {}
        if "sessionId" in record and "projectHash" in record:
            return True
        is_reply = record.get("type") == "gemini" and "id" in record
        is_line = is_reply or record.keys() in ({"$set"}, {"$patch"}, {"$rewindTo"})
        return bool(first and is_line and not first.is_document)

    def glance(self, location: Path) -> Glance:
        owner = config.project_of(self.machine, location.parent.parent, hashed="")
        return Glance((owner,) if owner else None)

    def summary(self, location: Path) -> Conversation | None:
        return None if location.suffix == ".json" else super().summary(location)

    def plan_resume(self, request: ResumeRequest) -> Resume[GeminiSetup]:
        cwd = Path(request.cwd)
        model = request.model or request.own_model or config.default_model(self.machine, cwd)
        window, mode = request.stated_window or config.window_of(model), _APPROVAL_MODES.get(request.permissions, "")
        return Resume(
            model,
            window or SMALL_WINDOW,
            GeminiSetup(mode, as_policy(request)),
            findings=() if window else (unknown_model(model),),
            compacts_at=config.compacts_at(self.machine, cwd, window or SMALL_WINDOW),
            permissions=MODES.get(mode),
        )

    def destination(self, session: NewSession[GeminiSetup]) -> Path:
        name = f"session-{session.created_at.astimezone(UTC):%Y-%m-%dT%H-%M}-{session.id[:8]}.jsonl"
        return config.project_folder(self.machine, session.cwd) / "chats" / name

    def encode(self, session: NewSession[GeminiSetup], history: History) -> Iterator[bytes]:
        return json_lines(records(session, history))

    def write_companions(self, session: NewSession[GeminiSetup]) -> None:
        """The client passes over a policy that is missing."""
        if session.setup.policy:
            write_beside(self._policy_file(session.id), session.setup.policy.encode())

    def announce(self, session: NewSession[GeminiSetup]) -> None:
        config.claim(config.project_folder(self.machine, session.cwd), session.cwd)

    def retract(self, session_id: str) -> None:
        self._policy_file(session_id).unlink(missing_ok=True)

    def commands(self, session: NewSession[GeminiSetup], path: Path) -> list[Command]:
        # `--session-file` would take any path, but makes another copy under another id each time.
        command = ["gemini", "--resume", session.id]
        if model := session.target.model:
            command.append(f"--model={model}")
        if mode := session.setup.approval_mode:
            command.append(f"--approval-mode={mode}")
        if session.setup.policy:  # The flag replaces the person's own policies, so it names those too.
            policies = (*config.own_policies(self.machine, Path(session.cwd)), self._policy_file(session.id))
            command += [f"--policy={each}" for each in policies]
        return [*super().commands(session, path), command]

    def model(self, name: str | None) -> Model:
        model = super().model(name)
        return replace(model, window=config.window_of(name) or model.window, images=config.IMAGES)

    def own_folder(self) -> Path:
        return config.home(self.machine)

    def rule_files(self, cwd: Path) -> list[Path]:
        return config.rule_files(self.machine, cwd)

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return restrictions(self.machine, cwd)

    def _policy_file(self, session_id: str) -> Path:
        return self.machine.data_folder / "gemini" / f"{session_id}.toml"


def _session_id(path: Path) -> str:
    """A file's name has only the start of it."""
    with suppress(OSError, InputError), open_session_file(path, Findings(), first=_OPENING_BYTES) as file:
        if match := _SESSION_ID.search(file.read(_OPENING_BYTES)):
            return match[1].decode()
    return path.stem
