"""Writes the JSON that OpenCode imports: new ids throughout, and nothing stale.

There are no token figures, since the client would trust them and compact before the first turn. Every record has
the time of the session itself, since 1.x answers nothing while one lies in the future; their ids order them.
"""

import itertools
import secrets
import string
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct, field

from ctxladder_core.agents.kit.reader import data_url, image_data
from ctxladder_core.agents.kit.writer import History, NewSession, input_object
from ctxladder_core.agents.opencode.permissions import Mode
from ctxladder_core.agents.opencode.records import NAME, OWN_PROVIDER, Marks, Version
from ctxladder_core.agents.opencode.v2 import TOOL_ERROR
from ctxladder_core.conversation.entry import CALL, NOTE, OWN_OPENING, PROMPT, REPLY, RESULT, SUMMARY, Entry, Kind
from ctxladder_core.records.decoding import JsonObject

_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
_NO_MODEL = f"{OWN_PROVIDER}/unknown"
_ID_BITS = (1 << 48) - 1
_IDS_PER_MILLISECOND = 4096


class OpenCodeSetup(Struct, frozen=True):
    version: Version
    mode: Mode
    variant: str | None


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def _id(prefix: str, number: int, ending: str) -> str:
    return f"{prefix}_{number & _ID_BITS:012x}{ending}"


def _random_ending() -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(14))


def session_id(now: datetime) -> str:
    """The client's form, in which later sessions sort first."""
    return _id("ses", ~(_milliseconds(now) * _IDS_PER_MILLISECOND), _random_ending())


def document(session: NewSession[OpenCodeSetup], history: History) -> Iterator[bytes]:
    writer = _V1(session) if session.setup.version is Version.V1 else _V2(session)
    yield b'{"info":%b,"messages":[' % msgspec.json.encode(writer.info())
    for count, message in enumerate(writer.messages(history)):
        yield (b",\n" if count else b"\n") + msgspec.json.encode(message)
    yield b"\n]}\n"


class _Image(Struct, frozen=True):
    media_type: str
    data: str

    @classmethod
    def of(cls, entry: Entry, body: str) -> "_Image | None":
        return cls(entry.picture.media_type, image_data(body)) if entry.picture else None

    @property
    def url(self) -> str:
        return data_url(self.media_type, self.data)


class _Exchange(Struct):
    """A call with its result, which the client keeps as one."""

    call: Entry
    input: str
    texts: list[str] = field(default_factory=list)
    images: list[_Image] = field(default_factory=list)
    failed: bool = False
    exit_code: int | None = None

    @property
    def is_error(self) -> bool:
        """To the client a failed command has completed, and an error can hold no image."""
        return self.failed and not self.exit_code and not self.images

    @property
    def output(self) -> str:
        text = "\n".join(self.texts)
        return text if text.strip() or not self.is_error else "(no output)"

    def state(self) -> JsonObject:
        """What both versions have of it."""
        arguments, is_wrapped = input_object(self.call, self.input)
        marks = Marks(freeform=is_wrapped, failed=self.failed and bool(self.images))
        return {
            "status": "error" if self.is_error else "completed",
            "input": arguments,
            "metadata": _marked(marks) | ({"exit": self.exit_code} if self.exit_code else {}),
        }


_Reply = list[str | _Exchange]


def _marked(marks: Marks) -> JsonObject:
    return {} if marks == Marks() else {"ctxladder": marks}


class _Writer(ABC):
    def __init__(self, session: NewSession[OpenCodeSetup]) -> None:
        self.session, self.now = session, _milliseconds(session.created_at)
        self.mode = session.setup.mode
        self.provider, _, self.model_id = (session.target.model or _NO_MODEL).partition("/")
        self.variant = {"variant": session.setup.variant} if session.setup.variant else {}
        self._numbers, self._ending = itertools.count(self.now * _IDS_PER_MILLISECOND), _random_ending()

    def new_id(self, prefix: str) -> str:
        return _id(prefix, next(self._numbers), self._ending)

    def info(self) -> JsonObject:
        return {
            "id": self.session.id,
            "title": self.session.lineage.title,
            "time": {"created": self.now, "updated": self.now},
            "metadata": {"ctxladder": self.session.lineage},
            "agent": self.mode.agent,
        }

    def messages(self, history: History) -> Iterator[JsonObject]:
        """One message for each of the model's requests, and one for each other entry."""
        at_home = self.session.lineage.source_provider == NAME
        reply: _Reply = []
        exchanges: dict[str, _Exchange] = {}
        is_answered = False
        for count, (entry, body) in enumerate(history):
            if entry.kind is not CALL and (exchange := exchanges.get(entry.call_id)):
                _answer(exchange, entry, body, at_home)
                is_answered = True
                continue
            by_model = entry.kind in (REPLY, CALL)
            if reply and (is_answered or not by_model):
                yield self.assistant(reply)
                reply, exchanges, is_answered = [], {}, False
            if not by_model:
                yield self.user(entry.kind, _Image.of(entry, body) or body)
                continue
            if count == 0:
                yield self.user(NOTE, OWN_OPENING)
            reply.append(exchanges.setdefault(entry.call_id, _Exchange(entry, body)) if entry.kind is CALL else body)
        if reply:
            yield self.assistant(reply)

    @abstractmethod
    def user(self, kind: Kind, body: str | _Image) -> JsonObject: ...

    @abstractmethod
    def assistant(self, reply: _Reply) -> JsonObject: ...


def _answer(exchange: _Exchange, entry: Entry, body: str, at_home: bool) -> None:
    if image := _Image.of(entry, body):
        exchange.images.append(image)
    else:
        exchange.texts.append(body)
    if entry.kind is RESULT:
        exchange.failed = entry.failed
        exchange.exit_code = int(entry.qualifier) if at_home and entry.qualifier else None


def _finish(reply: _Reply) -> str:
    return "tool-calls" if any(isinstance(item, _Exchange) for item in reply) else "stop"


class _V1(_Writer):
    _parent_id = ""

    def info(self) -> JsonObject:
        return super().info() | {
            "slug": OWN_PROVIDER,
            "version": "1.0.0",
            "directory": self.session.cwd,
            "permission": [rule.record(Version.V1) for rule in self.mode.rules],
        }

    def user(self, kind: Kind, body: str | _Image) -> JsonObject:
        part = self._file(body) if isinstance(body, _Image) else {"type": "text", "text": body}
        if kind is not PROMPT and isinstance(body, str):
            part |= {"synthetic": True, "metadata": _marked(Marks(summary=kind is SUMMARY))}
        self._parent_id = self.new_id("msg")
        model = {"providerID": self.provider, "modelID": self.model_id, **self.variant}
        return self._message(self._parent_id, {"role": "user", "time": {"created": self.now}, "model": model}, [part])

    def assistant(self, reply: _Reply) -> JsonObject:
        own = self.new_id("msg")
        info = {
            "role": "assistant",
            "time": {"created": self.now, "completed": self.now},
            "parentID": self._parent_id,
            "providerID": OWN_PROVIDER,
            "modelID": self.session.lineage.source_provider,
            "mode": self.mode.agent,
            "path": {"cwd": self.session.cwd, "root": self.session.cwd},
            "cost": 0,
            "tokens": _NO_TOKENS,
            "finish": _finish(reply),
        }
        parts = [{"type": "text", "text": item} if isinstance(item, str) else self._tool(item, own) for item in reply]
        return self._message(own, info, parts)

    def _message(self, own: str, info: JsonObject, parts: list[JsonObject]) -> JsonObject:
        place = {"id": own, "sessionID": self.session.id, "agent": self.mode.agent}
        return {"info": place | info, "parts": [self._part(part, own) for part in parts]}

    def _part(self, part: JsonObject, message_id: str) -> JsonObject:
        return {"id": self.new_id("prt"), "sessionID": self.session.id, "messageID": message_id, **part}

    def _file(self, image: _Image) -> JsonObject:
        return {"type": "file", "mime": image.media_type, "url": image.url}

    def _tool(self, exchange: _Exchange, message_id: str) -> JsonObject:
        state = exchange.state() | {"time": {"start": self.now, "end": self.now}}
        if exchange.is_error:
            state["error"] = exchange.output
        else:
            files = [self._part(self._file(image), message_id) for image in exchange.images]
            state |= {"output": exchange.output, "title": exchange.call.subject, "attachments": files}
        return {"type": "tool", "tool": exchange.call.tool, "callID": exchange.call.call_id, "state": state}


class _V2(_Writer):
    def info(self) -> JsonObject:
        # Its screen takes no `--model`, so the session has to name it.
        model = {"providerID": self.provider, "id": self.model_id, **self.variant}
        return super().info() | {
            "projectID": "global",
            "location": {"directory": self.session.cwd},
            "cost": 0,
            "tokens": _NO_TOKENS,
            "permissions": [rule.record(Version.V2) for rule in self.mode.rules],
            **({"model": model} if self.session.target.model else {}),
        }

    def messages(self, history: History) -> Iterator[JsonObject]:
        yield from super().messages(history)
        yield self._message("idle", outcome="succeeded")

    def user(self, kind: Kind, body: str | _Image) -> JsonObject:
        if isinstance(body, _Image):
            file = {"data": body.data, "mime": body.media_type, "source": {"type": "inline"}}
            return self._message("user", text="", files=[file])
        if kind is PROMPT:
            return self._message("user", text=body)
        return self._message("synthetic", text=body, metadata=_marked(Marks(summary=kind is SUMMARY)))

    def assistant(self, reply: _Reply) -> JsonObject:
        return self._message(
            "assistant",
            time={"created": self.now, "completed": self.now},  # Import drops a reply that has not completed.
            agent=self.mode.agent,
            model={"providerID": OWN_PROVIDER, "id": self.session.lineage.source_provider},
            content=[{"type": "text", "text": item} if isinstance(item, str) else self._tool(item) for item in reply],
            finish=_finish(reply),
        )

    def _message(self, kind: str, **fields: object) -> JsonObject:
        return {"id": self.new_id("msg"), "type": kind, "time": {"created": self.now}, **fields}

    def _tool(self, exchange: _Exchange) -> JsonObject:
        state = exchange.state()
        if exchange.is_error:
            state["error"] = {"type": TOOL_ERROR, "message": exchange.output}
        else:
            files = [{"type": "file", "uri": image.url, "mime": image.media_type} for image in exchange.images]
            texts = [{"type": "text", "text": exchange.output}] if exchange.output or not files else []
            state["content"] = texts + files
        times = {"created": self.now, "completed": self.now}
        return {"type": "tool", "id": exchange.call.call_id, "name": exchange.call.tool, "state": state, "time": times}
