"""The providers that ctxladder knows."""

from ctxladder_core.providers.base import Client, Provider
from ctxladder_core.providers.claude import Claude
from ctxladder_core.providers.codex import Codex
from ctxladder_core.providers.messages import Messages

CLIENTS: dict[str, Client] = {client.name: client for client in (Claude(), Codex())}
PROVIDERS: dict[str, Provider] = {**CLIENTS, Messages.name: Messages(CLIENTS.values())}
