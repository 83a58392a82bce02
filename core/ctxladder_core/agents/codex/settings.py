"""Where a Codex thread works, with which model, and what it may do. Each turn may state any of these anew."""

from typing import Any

from ctxladder_core.agents.codex.records import Payload, Profile
from ctxladder_core.conversation.model import Permissions

READ_ONLY, WORKSPACE_WRITE, FULL_ACCESS = "read-only", "workspace-write", "danger-full-access"
SANDBOXES = (READ_ONLY, WORKSPACE_WRITE, FULL_ACCESS, "external-sandbox")
APPROVAL_POLICIES = ("untrusted", "on-failure", "on-request", "never")


class Settings:
    def __init__(self) -> None:
        self.cwd = ""
        self.model: str | None = None
        self.native: dict[str, str] = {}
        self._is_planning = self._asks = False

    def read(self, stated: Payload) -> None:
        """Take what a header, a `turn_context` or a `thread_settings_applied` states, and keep the rest."""
        self.cwd = stated.cwd or self.cwd
        self.model = stated.model or self.model
        self._asks |= stated.ctxladder_asks
        if stated.collaboration_mode:
            self._is_planning = _name(stated.collaboration_mode, "mode") == "plan"
        native = {
            "model_provider": stated.model_provider or stated.model_provider_id,
            "multi_agent_version": stated.multi_agent_version,
            "approval_policy": _name(stated.approval_policy),
            "sandbox_mode": _name(stated.sandbox_policy, "type", "mode") or _sandbox_of(stated.permission_profile),
        }
        self.native |= {key: value for key, value in native.items() if value}

    @property
    def permissions(self) -> Permissions | None:
        """What we do not know counts as the narrower choice."""
        sandbox, approval = self.native.get("sandbox_mode"), self.native.get("approval_policy")
        if self._is_planning:
            return Permissions.PLAN
        if not (sandbox or approval):
            return None
        if sandbox == READ_ONLY:
            return Permissions.ASK if self._asks and approval == "on-request" else Permissions.READ_ONLY
        if sandbox not in SANDBOXES or approval == "untrusted":
            return Permissions.ASK
        return Permissions.UNRESTRICTED if (sandbox, approval) == (FULL_ACCESS, "never") else Permissions.ACCEPT_EDITS


def _name(setting: Any, *keys: str) -> str:
    """A setting is a word, or an object that has the word under one of `keys`, or as its only key."""
    if isinstance(setting, dict):
        setting = next((setting[key] for key in keys if key in setting), next(iter(setting), None))
    return setting if isinstance(setting, str) else ""


def _sandbox_of(profile: Profile | None) -> str:
    if profile is None:
        return ""
    files = profile.file_system
    if profile.type == "disabled":
        return FULL_ACCESS
    if profile.type == "external":
        return "external-sandbox"
    writes = files and (files.type == "unrestricted" or any(entry.access == "write" for entry in files.entries))
    return WORKSPACE_WRITE if writes else READ_ONLY
