"""Sessions in which one record has very many pieces. Each function takes a folder and how many."""

import copy

from tests.support import gemini, opencode, pi
from tests.support.sessions import CLIENTS, EARLIER, chat, write_json


def _output(number):
    return f"line {number} of the needle's log\n" * 4


def _uses(count):
    return [{"type": "tool_use", "id": f"t{n}", "name": "Bash", "input": {"command": f"ls {n}"}} for n in range(count)]


def _results(count):
    return [{"type": "tool_result", "tool_use_id": f"t{n}", "content": _output(n)} for n in range(count)]


def _saved(session, folder):
    session.say("done")
    session.prompt("go on")
    return session.save(folder, EARLIER)


def claude_results(folder, count):
    session = chat("claude")
    session.assistant(*_uses(count))
    session.user(_results(count))
    return _saved(session, folder)


def codex_compacted(folder, count):
    session = chat("codex")
    calls = [
        {"type": "function_call", "name": "exec_command", "call_id": f"t{n}", "arguments": f'{{"cmd":"ls {n}"}}'}
        for n in range(count)
    ]
    results = [{"type": "function_call_output", "call_id": f"t{n}", "output": _output(n)} for n in range(count)]
    prompt = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "We listed them."}]}
    session.add("compacted", message="We listed them.", replacement_history=[prompt, *calls, *results])
    return _saved(session, folder)


def gemini_results(folder, count):
    session, name = gemini.Session(), "run_shell_command"
    session.prompt("list them")
    results = [gemini.response(f"t{n}", _output(n)) for n in range(count)]
    calls = [
        {"id": f"{name}__t{n}", "name": name, "args": {"command": f"ls {n}"}, "result": [results[n]]}
        for n in range(count)
    ]
    session.reply("", toolCalls=calls)
    session.message("user", results)
    session.reply("done")
    return session.save(folder)


def gemini_messages(folder, count):
    session = gemini.Session()
    for number in range(count // 2):
        session.prompt(f"list {number}")
        session.run(f"ls {number}", _output(number))
    messages, session.records = session.records[1:], session.records[:1]
    session.change(set={"messages": messages})
    return session.save(folder)


def pi_calls(folder, count):
    session = pi.Session()
    session.prompt("list them")
    calls = [{"type": "toolCall", "id": f"t{n}", "name": "bash", "arguments": {"command": "ls"}} for n in range(count)]
    session.reply(*calls)
    for number in range(count):
        session.message("toolResult", toolCallId=f"t{number}", content=[{"type": "text", "text": _output(number)}])
    session.reply("done")
    return session.save(folder)


def message_list(folder, count):
    turns = [("user", "list them"), ("assistant", _uses(count)), ("user", _results(count)), ("assistant", "done")]
    return write_json(folder / "list.json", [{"role": role, "content": content} for role, content in turns])


def _opencode(folder, count, version, key):
    document = opencode.recorded(version, "a-tools")
    tools = [
        (message[key], part)
        for message in document["messages"]
        for part in message.get(key, ())
        if part["type"] == "tool"
    ]
    for number in range(count):
        parts, tool = tools[-(number % 2)]
        ids = {name: f"{tool[name]}{number:06}" for name in ("id", "callID") if name in tool}
        parts.append(copy.deepcopy(tool) | ids)
    return opencode.saved(document, folder)


def opencode_1_parts(folder, count):
    return _opencode(folder, count, 1, "parts")


def opencode_2_parts(folder, count):
    return _opencode(folder, count, 2, "content")


CROWDED = (
    claude_results, codex_compacted, gemini_results, gemini_messages, pi_calls, message_list, opencode_1_parts,
    opencode_2_parts,
)  # fmt: skip


def prompt_of(agent, folder, parts):
    """A session whose last prompt has these parts."""
    if agent == "claude":
        (session := chat(agent)).user(parts)
    elif agent == "codex":
        (session := chat(agent)).item(type="message", role="user", content=parts)
    elif agent == "gemini":
        (session := gemini.Session()).message("user", parts)
    elif agent == "pi":
        (session := pi.Session()).prompt(parts)
    elif agent == "messages":
        return write_json(folder / "list.json", [{"role": "user", "content": parts}])
    else:
        document = opencode.recorded(1, "a-tools")
        document["messages"][0]["parts"] += [{"id": f"prt_z{n:06}", **part} for n, part in enumerate(parts)]
        return opencode.saved(document, folder)
    return session.save(folder, EARLIER) if agent in CLIENTS else session.save(folder)
