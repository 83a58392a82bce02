"""Codex's tools."""

from ctxladder_core.agents.tools import Tools
from ctxladder_core.conversation.entry import Act


class CodexTools(Tools):
    acts = {
        "view_image": Act.READ,
        "apply_patch": Act.EDIT,
        **dict.fromkeys(("exec", "exec_command", "shell", "shell_command", "local_shell"), Act.RUN),
        "update_plan": Act.PLAN,
        "write_stdin": Act.OTHER,
    }
    known_everywhere = True
