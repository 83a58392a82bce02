"""Pi's configuration, its requests, and sessions made up record by record."""

import json

from ctxladder_core.conversation.entry import OWN_OPENING
from tests.support.api_rules import blocks
from tests.support.sessions import FIXTURES, write_json

RECORDED = FIXTURES / "recorded/pi"
TIME = "2026-06-09T12:00:00.000Z"


def configure(home, provider=None, **settings):
    """Two models of the provider `mock`, of which the large one is the default."""
    (folder := home / ".pi/agent").mkdir(parents=True, exist_ok=True)
    windows = {"large": 200_000, "small": 60_000}
    models = [{"id": name, "contextWindow": window, "input": ["text", "image"]} for name, window in windows.items()]
    write_json(folder / "models.json", {"providers": {"mock": {**(provider or {}), "models": models}}})
    usual = {"defaultProvider": "mock", "defaultModel": "large", "retry": {"baseDelayMs": 10}}
    write_json(folder / "settings.json", usual | settings)


def history_in(request):
    """The texts, inputs and results of a request, in order."""
    found = []
    for block in (block for message in request["messages"] for block in blocks(message)):
        if block["type"] in ("text", "tool_use"):
            found.append(block.get("text", block.get("input")))
        elif block["type"] == "tool_result":
            found.append("\n".join(part["text"] for part in blocks(block) if part["type"] == "text"))
    return [each for each in found if each != OWN_OPENING]


class Session:
    """Each record is the child of the one before, unless it names a `parentId`. Its id is its number, from 1."""

    def __init__(self, **header):
        self.records = [{"type": "session", "version": 3, "id": "s1", "timestamp": TIME, "cwd": "/shop", **header}]

    def add(self, type, **fields):
        count = len(self.records)
        place = {"id": str(count), "parentId": str(count - 1) if count > 1 else None, "timestamp": TIME}
        self.records.append({"type": type, **place, **fields})
        return str(count)

    def message(self, role, **fields):
        parent = {"parentId": fields.pop("parentId")} if "parentId" in fields else {}
        return self.add("message", message={"role": role, **fields}, **parent)

    def prompt(self, text, **fields):
        return self.message("user", content=text, **fields)

    def reply(self, *content, tokens=1000, **fields):
        content = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
        usual = {"provider": "mock", "model": "large", "stopReason": "stop", "usage": {"input": tokens, "output": 5}}
        return self.message("assistant", content=content, **usual | fields)

    def run(self, command, output, **fields):
        call = f"call{len(self.records)}"
        self.reply({"type": "toolCall", "id": call, "name": "bash", "arguments": {"command": command}})
        return self.message("toolResult", toolCallId=call, content=[{"type": "text", "text": output}], **fields)

    def fail(self, error):
        return self.reply(tokens=0, stopReason="error", errorMessage=error)

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"2026-06-09T12-00-00-000Z_{self.records[0]['id']}.jsonl"
        path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in self.records))
        return path
