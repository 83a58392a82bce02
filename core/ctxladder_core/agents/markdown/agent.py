"""One Markdown file, for any other agent or a web chat. It is only written."""

from dataclasses import replace

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.markdown.sink import MarkdownSink
from ctxladder_core.tokens.catalogue import Model
from ctxladder_core.tokens.meter import ImageLimits


class Markdown(Agent):
    name = "markdown"
    title = "Markdown"
    sink = MarkdownSink()

    def model(self, name: str | None) -> Model:
        # An image would reach the model as pages of base64.
        return replace(super().model(name), images=ImageLimits(count=0), input_chars=None)
