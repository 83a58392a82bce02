"""Gemini CLI's configuration, its requests, and sessions made up record by record."""

import json
from itertools import pairwise

from ctxladder_core.agents.gemini.records import FILLERS, GUARD
from ctxladder_core.conversation.entry import OWN_OPENING
from tests.support.sessions import FIXTURES, write_json

RECORDED = FIXTURES / "recorded/gemini"
TIME = "2026-06-09T12:00:00.000Z"


def configure(home, **settings):
    (home / ".gemini").mkdir(parents=True, exist_ok=True)
    write_json(home / ".gemini/settings.json", settings)


def history_in(request):
    """The texts, inputs and results of a request, in order, without what only frames them."""
    found = []
    for part in [part for content in request["contents"] for part in content["parts"]][1:]:
        if "functionCall" in part:
            found.append(part["functionCall"]["args"])
        elif "functionResponse" in part:
            found += part["functionResponse"]["response"].values()
        elif part.get("text", GUARD) not in (*FILLERS, GUARD, OWN_OPENING):
            found.append(part["text"])
    return found


def check_contents(contents):
    """The API's rules: the roles alternate, no text is empty, and the next turn answers exactly a turn's calls."""
    assert [content["role"] for content in contents] == ["user", "model"] * (len(contents) // 2) + ["user"]
    assert all(part.get("text", "no text").strip() for content in contents for part in content["parts"])
    for asking, answering in pairwise([{"parts": []}, *contents]):
        assert _named(asking, "functionCall") == _named(answering, "functionResponse")


def _named(content, key):
    return sorted((part[key].get("id", ""), part[key]["name"]) for part in content["parts"] if key in part)


def response(call, output, name="run_shell_command"):
    return {"functionResponse": {"id": f"{name}__{call}", "name": name, "response": {"output": output}}}


class Session:
    """A message's id is its number, from 1."""

    def __init__(self, **header):
        self.records = [{"sessionId": "s1", "projectHash": "0" * 64, "kind": "main", **header}]

    def message(self, type, content, **fields):
        own = str(len(self.records))
        self.records.append({"id": own, "timestamp": TIME, "type": type, "content": content, **fields})
        return own

    def prompt(self, *texts):
        return self.message("user", [{"text": text} for text in texts])

    def reply(self, text, tokens=1000, **fields):
        return self.message("gemini", text, tokens={"input": tokens, "output": 5}, model="gemini-2.5-pro", **fields)

    def run(self, command, output, name="run_shell_command"):
        """A call and its result, stored twice. Returns the message with the second copy."""
        call = f"call{len(self.records)}"
        result = [response(call, output, name)]
        self.reply(
            "", toolCalls=[{"id": f"{name}__{call}", "name": name, "args": {"command": command}, "result": result}]
        )
        return self.message("user", result)

    def change(self, **changes):
        self.records.append({f"${key}": value for key, value in changes.items()})

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"session-2026-06-09T12-00-{self.records[0]['sessionId'][:8]}.jsonl"
        path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in self.records))
        return path
