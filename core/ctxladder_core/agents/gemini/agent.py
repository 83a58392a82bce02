"""Gemini CLI: where its sessions are, and how a new one resumes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, timedelta
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents.agent import Agent, Listing
from ctxladder_core.agents.gemini import config
from ctxladder_core.agents.gemini.permissions import as_policy, restrictions
from ctxladder_core.agents.gemini.reader import SEVERAL_MODELS, GeminiReader
from ctxladder_core.agents.gemini.records import MODES
from ctxladder_core.agents.gemini.tools import GeminiTools
from ctxladder_core.agents.gemini.writer import GeminiSetup, records
from ctxladder_core.agents.kit.writer import (
    Command,
    History,
    NewSession,
    Resume,
    ResumeRequest,
    Start,
    json_lines,
    write_beside,
)
from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.model import Conversation, Findings, count_spoken
from ctxladder_core.conversation.permissions import Permissions, Restriction
from ctxladder_core.records.files import Sample, open_session_file
from ctxladder_core.records.json_lines import Glance
from ctxladder_core.tokens.catalogue import Maker, Model, ModelWindow

_APPROVAL_MODES = {
    Permissions.PLAN: "plan",
    Permissions.READ_ONLY: "plan",
    Permissions.ASK: "default",
    Permissions.ACCEPT_EDITS: "auto_edit",
}
"""For any other session the person's settings decide. They cannot choose the mode that approves everything."""
_OPENING_BYTES, _LARGEST_STUB = 512, 1 << 18
_SESSION_ID = re.compile(rb'"sessionId": ?"([\w-]+)"')


class Gemini(Agent[GeminiSetup]):
    name, title, program = "gemini", "Gemini CLI", "gemini"
    reader, tools, maker, overhead = GeminiReader, GeminiTools(), Maker.GOOGLE, config.OVERHEAD
    lapses_after = timedelta(days=30)

    def folders(self) -> list[Path]:
        return [config.projects(self.machine), *filter(Path.is_dir, [config.sandboxed_projects(self.machine)])]

    def files(self, archived: bool) -> Iterator[tuple[str, Path]]:
        """Files of one id may hold different conversations, or none: a resume can leave an empty one.

        The client copies a document to its project's new folder, and on resume to a log. Of one name, that one counts.
        """
        found = (path for folder in self.folders() if not archived for path in folder.glob("*/chats/session-*"))
        paths = [path for path in found if path.suffix in (".json", ".jsonl")]
        paths.sort(key=lambda path: (path.suffix, len(path.parents[1].name) != 64, path))
        by_id: dict[str, list[Path]] = {}
        for path in paths:
            by_id.setdefault(_session_id(path), []).append(path)
        for session_id, same in by_id.items():
            spoken = [path for path in same if len(same) == 1 or not self._is_stub(path)] or same[-1:]
            yield from ((session_id, path) for path in {path.stem: path for path in spoken}.values())

    def listings(self, archived: bool = False) -> Iterator[Listing]:
        """Of a folder that is named by its project's hash, the project may be known only from within it."""
        near = {config.project_hash(str(each)): str(each) for each in (self.machine.cwd, *self.machine.cwd.parents)}
        return (replace(each, cwd=near.get(each.location.parents[1].name, "")) for each in super().listings(archived))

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
        # A session with replies of several models left the choice to the client, which falls back when a quota is out.
        own = None if request.native.get(SEVERAL_MODELS) else request.own_model
        model = request.model or own or config.default_model(self.machine, cwd)
        window, mode = request.window(config.window(model)), _APPROVAL_MODES.get(request.permissions, "")
        return Resume(
            model,
            window,
            GeminiSetup(mode, as_policy(request)),
            compacts_at=config.compacts_at(self.machine, cwd, window),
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

    def start_command(self, session: NewSession[GeminiSetup]) -> Command:
        # `--session-file` would take any path, but makes another copy under another id each time.
        command = ["gemini", "--resume", session.id]
        if model := session.target.model:
            command.append(f"--model={model}")
        if mode := session.setup.approval_mode:
            command.append(f"--approval-mode={mode}")
        if session.setup.policy:  # The flag replaces the person's own policies, so it names those too.
            policies = (*config.own_policies(self.machine, Path(session.cwd)), self._policy_file(session.id))
            command += [f"--policy={each}" for each in policies]
        return command

    def launch_words(self, session: NewSession[GeminiSetup], start: Start) -> list[str]:
        """It would send a prompt without the history."""
        return []

    def model(self, name: str | None) -> Model:
        return replace(super().model(name), images=config.IMAGES)

    def window(self, model: str | None, cwd: str) -> ModelWindow:
        return config.window(model)

    def own_folder(self) -> Path:
        return config.home(self.machine)

    def rule_files(self, cwd: Path) -> list[Path]:
        return config.rule_files(self.machine, cwd)

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return restrictions(self.machine, cwd)

    def _is_stub(self, path: Path) -> bool:
        try:
            if path.stat().st_size > _LARGEST_STUB:
                return False
            return not count_spoken(self.open(path, Sample({}, is_document=path.suffix == ".json")).read().entries)
        except (OSError, InputError) as error:
            return isinstance(error, InputError) and error.code == "NO_CONVERSATION"

    def _policy_file(self, session_id: str) -> Path:
        return self.machine.data_folder / "gemini" / f"{session_id}.toml"


def _session_id(path: Path) -> str:
    """A file's name has only the start of it."""
    with suppress(OSError, InputError), open_session_file(path, Findings(), first=_OPENING_BYTES) as file:
        if match := _SESSION_ID.search(file.read(_OPENING_BYTES)):
            return match[1].decode()
    return path.stem
