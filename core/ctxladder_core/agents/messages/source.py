"""Recognises a list of messages. None is kept in a known place."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.agents.kit.file_source import FileSource
from ctxladder_core.agents.messages.reader import MessagesReader
from ctxladder_core.records.files import Sample

if TYPE_CHECKING:
    from ctxladder_core.agents.kit.redaction import AllowList


class MessagesSource(FileSource):
    reader = MessagesReader

    def recognises(self, sample: Sample) -> bool:
        messages = sample.record.get("messages")
        return any(map(_is_message, messages)) if isinstance(messages, list) else _is_message(sample.record)

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.agents.messages.redaction import allow_list

        return allow_list(path)


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("role"), str) and ("content" in item or "tool_calls" in item)
