"""`ctxladder hook`: after a compaction it tells the model what was lost, and after a turn it warns the person."""

import json
import re
import time
from argparse import Namespace

from ctxladder_core.facade.outlook import Figures, Level, is_news, kept_figures, outlook_of
from ctxladder_tui.integrations.answering import add_arguments as add_arguments
from ctxladder_tui.integrations.answering import answer
from ctxladder_tui.integrations.events import Ending, Event, ending_of
from ctxladder_tui.integrations.wording import export_command, period

_WORKING_WINDOW = 400_000
_USES_ITS_WHOLE_WINDOW = r"claude-[a-z]+-4-[0-6]\b"


def run(arguments: Namespace) -> int:
    return answer(_respond, arguments)


def _respond(event: Event, arguments: Namespace) -> str:
    match event.fields:
        case {"hook_event_name": "SessionStart", "source": "compact"}:
            context = {"hookEventName": "SessionStart", "additionalContext": _recap(event)}
            return json.dumps({"hookSpecificOutput": context})
        case {"hook_event_name": "Stop" | "UserPromptSubmit"}:
            warnings = _warnings(event, arguments.threshold)
            return json.dumps({"systemMessage": "\n".join(warnings)}) if warnings else ""
    raise ValueError("there is nothing to do on this event")


def _recap(event: Event) -> str:
    from ctxladder_core.facade.recap import read_session, recap  # It loads the agents, which a turn must not wait for.

    return recap(read_session(event.transcript), f"ctxladder search --this-project --in {event.session_id}")


def _warnings(event: Event, threshold: float) -> list[str]:
    now = time.time()
    if not (ending := ending_of(event.transcript, now)):
        raise ValueError(f"{event.transcript}: no such file, or no figures near its end")
    outlook, warnings = outlook_of(_figures(event, ending), now, threshold), []
    if outlook.share is not None and is_news(ending.agent, event.session_id, "window", outlook.window > Level.FINE):
        command = export_command(event.session_id)
        warnings.append(f"The window is {outlook.share:.0%} full. To go on in a smaller session: {command}")
    if is_news(ending.agent, event.session_id, "quota", outlook.quota > Level.FINE):
        use, command = outlook.periods[0], export_command(event.session_id, away_from=ending.agent)
        used = f"{use.used_percent:.0f}% of the quota ({period(use.minutes)}) is used."
        warnings.append(f"{used} To go on in another agent: {command}")
    return warnings


def _figures(event: Event, ending: Ending) -> Figures:
    """Claude Code's transcript has neither its window nor its quota. The status line has kept them, if it runs."""
    own = ending.figures
    kept = kept_figures(ending.agent, event.session_id) or own
    window = own.window_tokens or kept.window_tokens or event.model_window
    stated_is_the_models = not (
        own.window_tokens or kept.window_tokens or re.match(_USES_ITS_WHOLE_WINDOW, ending.model)
    )
    if window and stated_is_the_models and (own.used_tokens or 0) <= _WORKING_WINDOW:
        window = min(window, _WORKING_WINDOW)
    return kept._replace(used_tokens=own.used_tokens, window_tokens=window, quota=own.quota or kept.quota)
