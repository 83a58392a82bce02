"""Sessions that state their permissions, and the files that configure an agent."""

import json

from tests.support.sessions import chat

TIGHT = """
[permissions.tight]
extends = ":read-only"
filesystem.":workspace_roots" = { ".env" = "deny", docs = "write" }
"""
READER = "---\nname: reader\ndescription: Reads: nothing else\ntools: Read, Grep\n---\nTHE-READERS-PROMPT"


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


def claude_rules(project, **rules):
    write_files(project, {".claude/settings.json": json.dumps({"permissions": rules})})


def codex_recorded(project, entries, **stated):
    """A thread that ran under a profile with this access to each path of the project, and could read all else."""
    places = [({"type": "path", "path": str(project / path)}, access) for path, access in entries.items()]
    places.append(({"type": "special", "value": {"kind": "root"}}, "read"))
    files = {"type": "restricted", "entries": [{"path": path, "access": access} for path, access in places]}
    session = codex_with("workspace-write", str(project))
    session.add("turn_context", permission_profile={"type": "managed", "file_system": files}, **stated)
    return session


def with_recorded_provider(home):
    """Codex knows the provider of the recorded rollouts."""
    write_files(home, {".codex/config.toml": "[model_providers.mock]"})
