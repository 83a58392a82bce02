"""What Pi's configuration says about models. Pi names one as `provider/id`."""

from pathlib import Path

from ctxladder_core.agents.kit.config import Settings
from ctxladder_core.agents.kit.tools import objects_at
from ctxladder_core.agents.pi.home import home, settings

_UNSTATED_WINDOW = 128_000
_RESERVED_TOKENS = 16_384


def default_model(cwd: Path) -> str | None:
    chosen = settings(cwd)
    provider, model = chosen.text("defaultProvider"), chosen.text("defaultModel")
    return f"{provider}/{model}" if provider and model else model or None


def configured_window(model: str | None) -> int | None:
    """The window of a model that the person has described, or else that the client has saved from its catalogue."""
    described = Settings.read(home() / "models.json").value("providers")
    saved = Settings.read(home() / "models-store.json").value()
    return (_smallest_window(described, model) or _smallest_window(saved, model)) if model else None


def compacts_at(cwd: Path, window: int) -> int | None:
    chosen = settings(cwd)
    if chosen.value("compaction", "enabled") is False:
        return None
    room = window - (chosen.count("compaction", "reserveTokens") or _RESERVED_TOKENS)
    # In a window that small it compacts whatever it is given.
    return room if room > 0 else None


def _smallest_window(providers: object, model: str) -> int | None:
    """A name without its provider may be that of several models."""
    if not isinstance(providers, dict):
        return None
    named, _, own_id = model.partition("/")
    places = [(providers[named], own_id)] if named in providers else [(each, model) for each in providers.values()]
    return min(filter(None, (_window(each, name) for each, name in places if isinstance(each, dict))), default=None)


def _window(provider: dict[str, object], model: str) -> int | None:
    described = tuple(each for each in objects_at(provider, "models") if each.get("id") == model)
    stated = Settings((provider,)).count("modelOverrides", model, "contextWindow")
    return stated or Settings(described).count("contextWindow") or (_UNSTATED_WINDOW if described else None)
