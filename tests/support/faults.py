"""The small inputs in `fixtures/faults`, and ways to end a recorded session in an error."""

from datetime import timedelta

from ctxladder_core import Options, inspect_session, read_session
from tests.support import gemini, opencode, pi
from tests.support.sessions import EARLIER, FIXTURES, RECORDERS, chat

FAULTY = {path.name.partition(".")[0]: path for path in sorted((FIXTURES / "faults").glob("*.json*"))}
OTHER_BRANCH = [f"Wrote chapter {number}." for number in range(5)]
"""The replies of `stale-branch` that its client does not resume."""


def fail(session, text, code=None, **fields):
    """The request fails, as the session's client records that."""
    if isinstance(session, RECORDERS["codex"]):
        session.add("event_msg", type="task_complete", error={"message": text, "codex_error_info": code or "other"})
    else:
        message = {"role": "assistant", "model": "<synthetic>", "content": [{"type": "text", "text": text}]}
        session.add("assistant", message=message, isApiErrorMessage=True, error=code or "unknown", **fields)


AGENTS = ("claude", "codex", "gemini", "pi", "opencode1", "opencode2")


def ending_in(error, agent, folder):
    """The file of a session whose last request got this error, with no code or status beside its words."""
    if agent in RECORDERS:
        (session := chat(agent)).prompt("third prompt")
        fail(session, error)
        return session.save(folder, EARLIER)
    if agent.startswith("opencode"):
        return opencode.saved(opencode.failing(int(agent[-1]), error, None), folder)
    session = {"gemini": gemini, "pi": pi}[agent].Session()
    session.prompt("first prompt")
    session.reply("first answer")
    session.prompt("second prompt")
    session.fail(error) if agent == "pi" else session.message("error", f"[API Error: {error}]")
    return session.save(folder)


def report_after(path, **wait):
    """The report on a session, some time after its last record."""
    conversation = read_session(path)
    now = conversation.last_active + timedelta(**wait or {"minutes": 3})
    return inspect_session(conversation, Options(expects_project=False), now).report
