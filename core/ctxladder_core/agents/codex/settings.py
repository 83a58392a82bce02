"""Where a Codex thread works, with which model, and what it may do. Each turn may state any of these anew."""

from pathlib import Path
from typing import Any

from ctxladder_core.agents.codex import sandbox
from ctxladder_core.agents.codex.records import Payload
from ctxladder_core.agents.kit import config
from ctxladder_core.conversation.permissions import Permissions

APPROVAL_POLICIES = ("untrusted", "on-failure", "on-request", "never")
REVIEWERS = ("user", "auto_review", "guardian_subagent")


class Settings:
    def __init__(self) -> None:
        self.cwd = ""
        self.model: str | None = None
        self._words: dict[str, str] = {}
        self._sandboxed: Payload | None = None
        """The latest record that states a sandbox."""
        self._is_planning = self._asks = False

    def read(self, stated: Payload) -> None:
        """Take what a header, a `turn_context` or a `thread_settings_applied` states, and keep the rest."""
        self.cwd = stated.cwd or self.cwd
        if stated.model and not stated.ctxladder_any_model:
            self.model = stated.model
            self._words["effort"] = _name(stated.effort or stated.reasoning_effort)
        self._asks |= stated.ctxladder_asks
        if stated.collaboration_mode:
            self._is_planning = _name(stated.collaboration_mode, "mode") == "plan"
        if stated.permission_profile or stated.sandbox_policy:
            self._sandboxed = stated
        words = {
            "model_provider": stated.model_provider or stated.model_provider_id,
            "multi_agent_version": stated.multi_agent_version,
            "approval_policy": _name(stated.approval_policy),
            "approvals_reviewer": _name(stated.approvals_reviewer),
        }
        self._words |= {key: value for key, value in words.items() if value}

    @property
    def native(self) -> dict[str, str]:
        stated = self._sandbox()
        return {key: word for key, word in self._words.items() if word} | (
            {"sandbox": stated.encode()} if stated else {}
        )

    @property
    def permissions(self) -> Permissions | None:
        """What we do not know counts as the narrower choice."""
        stated, approval = self._sandbox(), self._words.get("approval_policy")
        if self._is_planning:
            return Permissions.PLAN
        if stated is None:
            return Permissions.ASK if self._sandboxed or approval else None
        level = stated.permissions(Path(self.cwd))
        if level is Permissions.READ_ONLY:
            return Permissions.ASK if self._asks else level
        if approval == "untrusted":
            return Permissions.ASK
        return Permissions.UNRESTRICTED if (stated, approval) == (sandbox.FULL_ACCESS, "never") else level

    def _sandbox(self) -> sandbox.Sandbox | None:
        """A profile says more than the policy beside it, which calls any writing `workspace-write`."""
        if self._sandboxed is None:
            return None
        profile, policy = self._sandboxed.permission_profile, self._sandboxed.sandbox_policy
        if profile:
            return sandbox.of_record(config.Settings((profile,)), Path(self.cwd))
        if (mode := _name(policy, "type", "mode")) == "workspace-write":
            return sandbox.of_workspace(config.Settings((policy,)), Path(self.cwd))
        return sandbox.MODES.get(mode)


def _name(setting: Any, *keys: str) -> str:
    """A setting is a word, or an object that has the word under one of `keys`, or as its only key."""
    if isinstance(setting, dict):
        setting = next((setting[key] for key in keys if key in setting), next(iter(setting), None))
    return setting if isinstance(setting, str) else ""
