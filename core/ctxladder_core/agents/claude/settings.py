"""Where a Claude Code session works, what it may do there, and what it is called."""

import re

from ctxladder_core.agents.claude.records import Record, Worktree
from ctxladder_core.conversation.permissions import Permissions

PERMISSION_MODES = {
    "plan": Permissions.PLAN,
    "default": Permissions.ASK,
    "manual": Permissions.ASK,
    "dontAsk": Permissions.ASK,
    "acceptEdits": Permissions.ACCEPT_EDITS,
    "auto": Permissions.ACCEPT_EDITS,
    "bypassPermissions": Permissions.UNRESTRICTED,
}
"""A mode between two of ours counts as the narrower one."""
ENTERS_PLAN_MODE = ("plan_mode", "plan_mode_reentry")
LEAVES_PLAN_MODE = "plan_mode_exit"
_TITLES = ("custom-title", "ai-title", "summary")
EFFORTS = ("low", "medium", "high", "xhigh", "max")
LANDMARKS = re.compile(rb'"type": ?"(?:custom-title|ai-title|summary|permission-mode|relocated|worktree-state)"')


class Settings:
    """The client writes its bookkeeping again and again, so only a value that differs from the last is a change."""

    def __init__(self) -> None:
        self.moved_to = ""
        """The folder that `/cd` or a worktree took it to. A record's own `cwd` only follows the shell."""
        self.mode = self.effort = ""
        self._agent = ""
        self._relocated = ""
        self._worktree: Worktree | None = None
        self._titles: dict[str, str] = {}

    @property
    def permissions(self) -> Permissions | None:
        return PERMISSION_MODES.get(self.mode, Permissions.ASK) if self.mode else None

    @property
    def native(self) -> dict[str, str]:
        stated = {"permission_mode": self.mode, "agent": self._agent, "effort": self.effort}
        return {key: value for key, value in stated.items() if value}

    @property
    def title(self) -> str:
        return next((self._titles[kind] for kind in _TITLES if kind in self._titles), "")

    def read_side_record(self, record: Record) -> None:
        if record.type == "permission-mode":
            self.mode = record.permission_mode or self.mode
        elif record.type == "agent-setting":
            self._agent = record.agent_setting
        elif record.type == "relocated" and record.relocated_cwd not in ("", self._relocated):
            self.moved_to = self._relocated = record.relocated_cwd
        elif record.type == "worktree-state" and record.worktree_session != self._worktree:
            self._change_worktree(record.worktree_session)
        elif title := record.custom_title or record.ai_title or record.summary:
            self._titles[record.type] = title

    def read_attachment(self, kind: object) -> None:
        """The model can enter and leave plan mode in the middle of a turn."""
        if kind in ENTERS_PLAN_MODE:
            self.mode = "plan"
        elif kind == LEAVES_PLAN_MODE and self.mode == "plan":
            self.mode = "default"

    def _change_worktree(self, entered: Worktree | None) -> None:
        left, self._worktree = self._worktree, entered
        if entered:
            self.moved_to = entered.worktree_path or self.moved_to
        elif left and self.moved_to == left.worktree_path:
            self.moved_to = left.original_cwd or self._relocated
