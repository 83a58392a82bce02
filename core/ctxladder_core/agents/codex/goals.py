"""A thread's goal: the objective that the person set with `/goal`, towards which the client starts turn after turn.

The client states it in three ways: as the person's own act, as an output that no call asked for, and inside the
instructions of every such turn. Only the first statement of an objective is a prompt.
"""

import json
from contextlib import suppress

from ctxladder_core.agents.codex.records import Payload
from ctxladder_core.agents.kit.reader import objective_in
from ctxladder_core.records.decoding import Record

OUTPUT = "goal_objective"
"""The name of that output, and the qualifier of a prompt that is written as one."""
ACT = "user_goal"
"""The qualifier of a prompt that is written as the person's act."""

ACT_OPENING = f'<codex_internal_context source="{ACT}">\n'
SET = f"{ACT_OPENING}User set the goal: "
INSTRUCTIONS = ('<codex_internal_context source="goal">', "<goal_context>")
_CLOSING = "\n</codex_internal_context>"
CREATE = "create_goal"
"""The tool with which the model sets a goal itself."""
CREATE_IN_SCRIPT = f"tools.{CREATE}("


def stated_in(text: str) -> str:
    """The objective in a message of the client's, or nothing."""
    if text.startswith(f'{SET}"'):
        with suppress(ValueError):
            objective: str = json.JSONDecoder().raw_decode(text, len(SET))[0]
            return objective.encode(errors="replace").decode()
    return objective_in(text) if text.startswith(INSTRUCTIONS) else ""


def as_act(objective: str) -> str:
    return f"{SET}{json.dumps(objective, ensure_ascii=False)}{_CLOSING}"


def item(objective: str, qualifier: str) -> Record:
    if qualifier == OUTPUT:
        return {"type": "function_call_output", "name": OUTPUT, "namespace": "agent", "output": objective}
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": as_act(objective)}]}


class Objectives:
    """Tells the statements that are prompts from the repeats, and from those of a goal that the model set itself."""

    def __init__(self) -> None:
        self._in_history = self._by_model = ""
        self._model_is_setting = False

    def read_call(self, call: Payload, text: str) -> None:
        self._model_is_setting |= call.name == CREATE or (call.name == "exec" and CREATE_IN_SCRIPT in text)

    def is_prompt(self, objective: str, qualifier: str) -> bool:
        objective = objective.strip()
        if qualifier == ACT:
            self._in_history = self._by_model = ""
        elif self._model_is_setting and objective != self._in_history:
            self._by_model = objective
        self._model_is_setting = False
        if objective in (self._in_history, self._by_model):
            return False
        self._in_history = objective
        return True

    def forget(self) -> None:
        """The history has been cut, so the next statement may be the only one in it."""
        self._in_history = ""
