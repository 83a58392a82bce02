"""A plain list of messages, in the shape of the Anthropic Messages or the OpenAI Chat Completions API."""

from ctxladder_core.providers.base import Client, Provider, Record
from ctxladder_core.providers.messages.reader import NAME, MessagesReader
from ctxladder_core.tokens.meter import Meter

_UNKNOWN_WINDOW = 200_000


class Messages(Provider):
    name = NAME
    reader = MessagesReader

    def __init__(self, by_model_prefix: dict[str, Client]) -> None:
        """A list may name its model, and then a client's tables apply."""
        self._clients = by_model_prefix

    def recognises(self, record: Record) -> bool:
        if isinstance(record.get("messages"), list):
            return any(isinstance(item, dict) and self._is_message(item) for item in record["messages"])
        return self._is_message(record)

    def meter(self, model: str | None) -> Meter:
        client = self._client(model)
        return Meter("an unknown model", rate=1.1) if client is None else client.meter(model).without_client()

    def window(self, model: str | None, peak: int = 0) -> int:
        client = self._client(model)
        return client.window(model, peak) if client else max(_UNKNOWN_WINDOW, peak)

    def _client(self, model: str | None) -> Client | None:
        return next((client for prefix, client in self._clients.items() if (model or "").startswith(prefix)), None)

    @staticmethod
    def _is_message(record: Record) -> bool:
        return isinstance(record.get("role"), str) and ("content" in record or "tool_calls" in record)
