"""The fixed texts that Gemini CLI puts into a session, by which we tell them from what was said."""

import re

from ctxladder_core.conversation.entry import BOILERPLATE, NOTE, OWN_TEXT, PROMPT, Kind, own_kind
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.conversation.senders import BACKGROUND_TASK, CLIENT

CONTEXT = ("<session_context>", "<hook_context>")
COMMAND_SIGNS = ("/", "?")
DROPPED = (*COMMAND_SIGNS, *CONTEXT)
"""On resume, the client drops a message of the person's that starts with one of these."""
GUARD = f"{OWN_TEXT}: verbatim]"
"""The part that we put in front of such a text."""

ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
"""What the client makes the model answer to a compaction's summary."""
FILLERS = (
    ACKNOWLEDGEMENT,
    "[The previous response was interrupted before it completed.]",
    "Binary content received. Proceeding with analysis.",
)
SENDERS = {
    "[System: ": CLIENT,
    "System: Please continue.": CLIENT,
    "System: Potential loop detected": CLIENT,
    "Background execution update:\n<background_output>": BACKGROUND_TASK,
}
"""By the opening of their messages. A person may start with `System:` too, as in a bug report."""
INJECTED = ("I ran the following shell command:", "User has manually exited Plan Mode.", *SENDERS)
REFERENCED_FILES = "--- Content from referenced files ---"
STEERING = "User steering update:\n<user_input>\n", "\n</user_input>"
"""Around what the person typed while the model was working."""
CANCELLED = "Request cancelled."

MODES = {"plan": Permissions.PLAN, "default": Permissions.ASK, "auto_edit": Permissions.ACCEPT_EDITS}
"""By their names in `--approval-mode`."""
_SWITCHES = {
    "Plan": Permissions.PLAN,
    "Default": Permissions.ASK,
    "Auto-Edit": Permissions.ACCEPT_EDITS,
    "YOLO": Permissions.UNRESTRICTED,
}
SWITCH = rf"\A(?:Plan approved\. |User has manually exited Plan Mode\. )?Switching to ({'|'.join(_SWITCHES)}) mode"
PLAN_TOOLS = ("enter_plan_mode", "exit_plan_mode")


def user_kind(text: str) -> Kind:
    if text == GUARD or text.lstrip().startswith(CONTEXT):
        return BOILERPLATE
    if text.startswith(OWN_TEXT):
        return own_kind(text)
    return NOTE if text.startswith(INJECTED) else PROMPT


def switched_to(text: str) -> Permissions | None:
    """The mode that a note of the client's, or the result of one of `PLAN_TOOLS`, announces."""
    match = re.match(SWITCH, text)
    return _SWITCHES[match[1]] if match else None


def side_file(output: str) -> str:
    """The path at which the client says that it kept all of an output that it cut."""
    ends = output if len(output) < 2_000 else f"{output[:1_000]}\n{output[-1_000:]}"
    match = re.search(r"(?:For full output see|Full output available at): ([^\n\]]+)", ends)
    return match[1] if match else ""


def workspace(context: str) -> str:
    """The folder that a `<session_context>` names."""
    match = re.search(r"Workspace Directories:\*\*\n +- ([^\n]+)", context)
    return match[1] if match else ""
