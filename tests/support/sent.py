"""A conversation in the form in which it is compared with the request that a client sent."""

import json

from ctxladder_core.conversation.entry import CALL, LEFT_BEHIND


def as_sent(conversation):
    """The texts, inputs and results of the history that an API would be sent."""
    sent = []
    for entry in conversation.effective_history():
        if entry.kind not in LEFT_BEHIND:
            text = conversation.read(entry)
            sent.append({"input": text} if entry.freeform else json.loads(text) if entry.kind is CALL else text)
    return sent
