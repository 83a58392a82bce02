"""The names that programs commonly give to their own tools."""

from ctxladder_core.agents.kit.tools import Tools
from ctxladder_core.conversation.entry import Act


class CommonTools(Tools):
    acts = {
        "read_file": Act.READ,
        **dict.fromkeys(("edit_file", "write_file"), Act.EDIT),
        "bash": Act.RUN,
    }
