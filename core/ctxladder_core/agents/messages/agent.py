"""A plain list of messages, in the shape of the Anthropic Messages or the OpenAI Chat Completions API."""

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.messages.reader import NAME
from ctxladder_core.agents.messages.source import MessagesSource
from ctxladder_core.agents.messages.tools import CommonTools


class Messages(Agent):
    name = NAME
    title = "a list of messages"
    source = MessagesSource()
    tools = CommonTools()
