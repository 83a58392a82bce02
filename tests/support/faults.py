"""The small inputs in `fixtures/faults`, and ways to end a recorded session in an error."""

from tests.support.sessions import FIXTURES, RECORDERS

FAULTY = {path.name.partition(".")[0]: path for path in sorted((FIXTURES / "faults").glob("*.jsonl*"))}
OTHER_BRANCH = [f"Wrote chapter {number}." for number in range(5)]
"""The replies of `stale-branch` that its client does not resume."""


def fail(session, text, code=None, **fields):
    """The request fails, as the session's client records that."""
    if isinstance(session, RECORDERS["codex"]):
        session.add("event_msg", type="task_complete", error={"message": text, "codex_error_info": code or "other"})
    else:
        message = {"role": "assistant", "model": "<synthetic>", "content": [{"type": "text", "text": text}]}
        session.add("assistant", message=message, isApiErrorMessage=True, error=code or "unknown", **fields)
