"""Every kind of fault, planted in a session of either client. The unit tests and the real clients share these."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from ctxladder_core.base.files import zstd
from tests.support.sessions import CLIENTS, EARLIER, RECORDERS, chat, png, story


@dataclass(frozen=True)
class Fault:
    name: str
    client: str
    code: str
    plant: Callable
    """Changes the recorder, or returns the file's lines."""
    survives: tuple

    def write(self, folder):
        session = chat(self.client, cwd=str(folder))
        lines = self.plant(session) or session.lines(EARLIER)
        path = folder / (session.file_name() + ".zst" * self.name.endswith("archive"))
        path.write_bytes(b"".join(lines))
        return path

    def __str__(self):
        return f"{self.client}-{self.name}"


FAULTS = []
ALL = ("first prompt", "first answer", "second prompt", "second output", "second answer")


def fault(code, clients=CLIENTS, survives=ALL):
    def register(plant):
        FAULTS.extend(Fault(plant.__name__, client, code, plant, survives) for client in clients)

    return register


def find(session, text):
    return next(record for record in session.records if text in json.dumps(record))


def replaced(session, old, new):
    return [line.replace(old, new) for line in session.lines(EARLIER)]


def inserted(session, line):
    lines = session.lines(EARLIER)
    return [*lines[:4], line, *lines[4:]]


def add_blocks(session, claude, codex):
    if isinstance(session, RECORDERS["claude"]):
        session.user([claude, {"type": "text", "text": "third prompt"}])
    else:
        session.item(type="message", role="user", content=[codex, {"type": "input_text", "text": "third prompt"}])
    session.say("third answer")


def add_image(session, data):
    claude = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    add_blocks(session, claude, {"type": "input_image", "image_url": f"data:image/png;base64,{data}"})


@fault("CALL_WITHOUT_RESULT", survives=(*ALL, "outcome unknown, not retried"))
def call_without_result(session):
    session.start("make deploy")
    session.prompt("third prompt")
    session.say("third answer")


@fault("RESULT_WITHOUT_CALL", survives=(*ALL, "stray output"))
def result_without_call(session):
    session.finish("call_nobody_made", "stray output")
    session.say("third answer")


@fault("RESULT_OUT_OF_ORDER", survives=(*ALL, "late output"))
def late_result(session):
    slow = session.start("sleep 9")
    session.prompt("third prompt")
    session.run("true", "quick output")
    session.finish(slow, "late output")
    session.say("third answer")


@fault("RESULT_OUT_OF_ORDER", survives=(*ALL, "early output"))
def result_before_its_call(session):
    session.finish("EARLY", "early output")
    call_id = session.start("true")
    session.say("third answer")
    return replaced(session, b"EARLY", call_id.encode())


@fault("REPEATED_CALL_ID", survives=(*ALL, "first output"))
def repeated_call_ids(session):
    return [re.sub(rb'"(toolu|call)_\d+"', b'"same"', line) for line in session.lines(EARLIER)]


@fault("BAD_CALL_ID")
def forbidden_characters_in_ids(session):
    return [re.sub(rb'"(toolu|call)_(\d+)"', rb'"functions.Bash:\2"', line) for line in session.lines(EARLIER)]


@fault("BROKEN_CHAIN", ["claude"])
def missing_parent(session):
    find(session, "second prompt")["parentUuid"] = "00000000-0000-4000-8000-000000000000"


@fault("PARENT_CYCLE", ["claude"])
def cycle(session):
    find(session, "second prompt")["parentUuid"] = find(session, "second output")["uuid"]


@fault("DUPLICATE_RECORD")
def record_written_twice(session):
    return [line * (1 + (b"second output" in line)) for line in session.lines(EARLIER)]


@fault("DUPLICATE_RECORD")
def stretch_written_twice(session):
    lines = session.lines(EARLIER)
    return lines + lines[len(lines) // 2 :]


@fault("TORN_LINE")
def torn_last_line(session):
    return [*session.lines(EARLIER), b'{"type":"user","message":{"content":"half a li']


@fault("TORN_LINE")
def torn_inside_a_character(session):
    return [*session.lines(EARLIER), '{"type":"user","message":{"content":"字'.encode()[:-1]]


@fault("BAD_LINE")
def garbage(session):
    return inserted(session, b"\xff\xfe not json at all\n")


@fault("ZERO_BYTES")
def zero_bytes(session):
    return [b"\0" * 4096 * (b"second prompt" in line) + line for line in session.lines(EARLIER)]


@fault("BAD_CHARACTER", survives=(*ALL, "and the rest"))
def half_an_emoji(session):
    return replaced(session, b"second output", rb"second output \ud83d and the rest")


@fault("BAD_CHARACTER", survives=(*ALL, "and the rest"))
def invalid_utf8(session):
    return replaced(session, b"second output", b"second output \xe5\xad and the rest")


@fault("TOO_DEEP")
def nested_too_deeply(session):
    depth = 1_000_000  # Python 3.14 parses as deep as its stack goes, and a field that nobody reads does no harm.
    return inserted(session, b'{"type":"user","x":' + b"[" * depth + b"]" * depth + b"}\n")


@fault("UNKNOWN_RECORD")
def unknown_record(session):
    return inserted(session, b'{"type":"hologram","payload":{"depth":3}}\n')


@fault("UNKNOWN_BLOCK", survives=(*ALL, "third prompt"))
def unknown_block(session):
    add_blocks(session, {"type": "hologram", "depth": 3}, {"type": "input_hologram", "depth": 3})


@fault("UNEXPECTED_FIELD")
def field_of_another_type(session):
    find(session, "second prompt")["timestamp"] = {"seconds": 5}


@fault("UNEXPECTED_FIELD")
def counts_with_a_point(session):
    return [re.sub(rb'(_tokens":\d+)', rb"\1.0", line) for line in session.lines(EARLIER)]


@fault("OLD_FORMAT", ["codex"])
def no_envelope(session):
    items = [record["payload"] for record in session.records if record["type"] == "response_item"]
    header = {"id": session.id, "timestamp": "2025-05-01T10:00:00Z", "instructions": None}
    records = [header, *(each for item in items for each in ({"record_type": "state"}, item))]
    return [json.dumps(record).encode() + b"\n" for record in records]


@fault("OVERSIZED_IMAGE", survives=(*ALL, "third prompt"))
def oversized_image(session):
    add_image(session, png(20_000, 10))


@fault("BAD_IMAGE", survives=(*ALL, "third prompt"))
def undecodable_image(session):
    add_image(session, png(300, 300)[:80])


@fault("EMPTY_TEXT", survives=(*ALL, "third answer"))
def empty_text(session):
    session.prompt("third prompt")
    session.say(" \n", final=False)
    session.say("third answer")


@fault("UNSIGNED_THINKING", ["claude"])
def thinking_without_signature(session):
    session.prompt("third prompt")
    session.assistant({"type": "thinking", "thinking": "hm", "signature": ""}, {"type": "text", "text": "ok"})


@fault("OVERSIZED_RESULT|LONG_RESULT", survives=(*ALL, "the first line", "the last line"))
def result_larger_than_the_window(session):
    session.prompt("third prompt")
    tokens = session.tokens
    session.run(
        "cat dump",
        "the first line\n" + "".join(f"row {n:07} 0x{n * 7919:x}\n" for n in range(90_000)) + "the last line",
    )
    session.tokens = tokens


@fault("STRIPPED_COMPACTION", ["codex"])
def ciphertext_of_another_account(session):
    session.compact("all of it")


@fault("MISSING_PARENT", ["codex"])
def fork_without_its_parent(session):
    session.records[0]["payload"]["history_base"] = {"thread_id": "00000000-0000-4000-8000-000000000000"}


@fault("MISSING_SIDE_FILE", ["claude"], survives=(*ALL, "the preview"))
def missing_side_file(session):
    session.run("ls", "<persisted-output>\nSaved to: /gone/tool-results/b1.txt\nthe preview\n</persisted-output>")
    session.say("third answer")


@fault("TRUNCATED_ARCHIVE", ["codex"], survives=("first prompt", "second answer"))
def truncated_archive(session):
    session.records += story("codex").records[1:]
    packed = zstd.compress(b"".join(session.lines(EARLIER)))
    return [packed[: len(packed) * 3 // 4]]
