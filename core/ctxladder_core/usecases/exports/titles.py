"""The title of a new session, which holds no more than the session does."""

import re

from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.entry import PROMPT, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.shrink.context import ContextPlan
from ctxladder_core.store.heritage import every_entry
from ctxladder_core.usecases.masking.exporting import Masking
from ctxladder_core.usecases.masking.scanning import is_text

_TITLE_CHARS = 60
_WORD = re.compile(r"\w{3,}")


def title_for(source: Conversation, plan: ContextPlan, masking: Masking) -> str:
    """Without the ending that names the source."""
    title = source.title.removesuffix(source.lineage.origin if source.lineage else "")
    prompts = [entry for entry in masking.conversation.entries if entry.kind is PROMPT]
    opening = next((entry for entry in source.entries if entry.kind is PROMPT), None)
    if plan.removed and _may_tell_of_removed(title, prompts, plan, masking.conversation):
        title = next((prompt.subject for prompt in prompts if prompt.number not in plan.removed), "")
    elif opening and title == opening.subject:
        title = next(prompt.subject for prompt in prompts if prompt.number == opening.number)
    return "".join(filter(str.isprintable, clip(masking.title(title), _TITLE_CHARS))) or "Untitled"


def _may_tell_of_removed(title: str, prompts: list[Entry], plan: ContextPlan, source: Conversation) -> bool:
    """An agent makes a title from the first prompt, in words of its own. Of any other text, only its words show."""
    if prompts and prompts[0].number in plan.removed:
        return True
    removed = [
        source.read(each).lower() for each in every_entry(source) if each.number in plan.removed and is_text(each)
    ]
    words = {word for word in _WORD.findall(title.lower()) if any(word in text for text in removed)}
    for entry in plan.history:
        if words and is_text(entry):
            text = source.read(entry).lower()
            words = {word for word in words if word not in text}
    return bool(words)
