"""What `settings.json` and `models.json` say about models. Pi names one as `provider/id`."""

from pathlib import Path

from ctxladder_core.agents.pi.home import home, settings
from ctxladder_core.agents.toolkit.arguments import objects_at
from ctxladder_core.agents.toolkit.configuration import Settings

_UNSTATED_WINDOW = 128_000
_RESERVED_TOKENS = 16_384


def default_model(cwd: Path) -> str | None:
    chosen = settings(cwd)
    provider, model = chosen.text("defaultProvider"), chosen.text("defaultModel")
    return f"{provider}/{model}" if provider and model else model or None


def configured_window(model: str | None) -> int | None:
    """The window of a model that the person has described. Without its provider, the smallest of that id."""
    providers = Settings.read(home() / "models.json").value("providers")
    if not model or not isinstance(providers, dict):
        return None
    windows = (
        _window(provider, model.removeprefix(f"{name}/"))
        for name, provider in providers.items()
        if isinstance(provider, dict) and (model.startswith(f"{name}/") or model.partition("/")[0] not in providers)
    )
    return min(filter(None, windows), default=None)


def compacts_at(cwd: Path, window: int) -> int | None:
    chosen = settings(cwd)
    if chosen.value("compaction", "enabled") is False:
        return None
    room = window - (chosen.count("compaction", "reserveTokens") or _RESERVED_TOKENS)
    # In a window that small it compacts whatever it is given.
    return room if room > 0 else None


def _window(provider: dict[str, object], model: str) -> int | None:
    described = tuple(each for each in objects_at(provider, "models") if each.get("id") == model)
    stated = Settings((provider,)).count("modelOverrides", model, "contextWindow")
    return stated or Settings(described).count("contextWindow") or (_UNSTATED_WINDOW if described else None)
