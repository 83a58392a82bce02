"""Claude Code's tools."""

from ctxladder_core.agents.tools import Tools
from ctxladder_core.conversation.entry import Act


class ClaudeTools(Tools):
    acts = {
        **dict.fromkeys(("Read", "NotebookRead"), Act.READ),
        **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), Act.EDIT),
        **dict.fromkeys(("Bash", "PowerShell"), Act.RUN),
        **dict.fromkeys(("TodoWrite", "ExitPlanMode"), Act.PLAN),
        **dict.fromkeys(("TaskCreate", "TaskUpdate"), Act.TASK),
        **dict.fromkeys(("Agent", "Glob", "Grep", "Task", "WebFetch", "WebSearch"), Act.OTHER),
    }
    known_everywhere = True
