"""A plain list of messages, in the shape of the Anthropic Messages or the OpenAI Chat Completions API."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.providers.base import Client, Provider, Record
from ctxladder_core.providers.messages.reader import NAME, MessagesReader
from ctxladder_core.tokens.meter import Meter

if TYPE_CHECKING:
    from ctxladder_core.providers.masking import AllowList

_UNKNOWN_WINDOW = 200_000


class Messages(Provider):
    name = NAME
    reader = MessagesReader

    def __init__(self, clients: Iterable[Client]) -> None:
        """A list may name its model, and then a client's tables apply."""
        self._clients = tuple(clients)

    def recognises(self, record: Record) -> bool:
        if isinstance(record.get("messages"), list):
            return any(isinstance(item, dict) and self._is_message(item) for item in record["messages"])
        return self._is_message(record)

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.providers.messages.allowed import allow_list

        return allow_list(path)

    def meter(self, model: str | None) -> Meter:
        client = self._client(model)
        return Meter("an unknown model", rate=1.1) if client is None else client.meter(model).without_client()

    def window(self, model: str | None, peak: int = 0) -> int:
        client = self._client(model)
        return client.window(model, peak) if client else max(_UNKNOWN_WINDOW, peak)

    def _client(self, model: str | None) -> Client | None:
        return next((client for client in self._clients if (model or "").startswith(client.model_prefix)), None)

    @staticmethod
    def _is_message(record: Record) -> bool:
        return isinstance(record.get("role"), str) and ("content" in record or "tool_calls" in record)
