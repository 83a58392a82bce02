"""Sessions that state their permissions, and the files that configure an agent."""

from tests.support.sessions import chat


def claude_in_mode(mode, cwd="/home/dev/dispatch"):
    session = chat("claude", cwd=cwd)
    session.records.append({"type": "permission-mode", "permissionMode": mode})
    return session


def codex_with(sandbox, cwd="/home/dev/dispatch", approval="on-request", mode="default"):
    session = chat("codex", cwd=cwd)
    stated = {"sandbox_policy": {"type": sandbox}, "approval_policy": approval, "collaboration_mode": {"mode": mode}}
    session.add("turn_context", **stated)
    return session


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
