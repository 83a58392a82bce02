"""What `config.toml` says."""

import tomllib

from ctxladder_core.agents.codex.home import home


def model_provider() -> str:
    """The client refuses a rollout that names any provider but the configured one."""
    try:
        config = tomllib.loads((home() / "config.toml").read_text("utf-8-sig"))
        profile = config.get("profiles", {}).get(config.get("profile"), {})
        return str(profile.get("model_provider") or config.get("model_provider") or "openai")
    except (OSError, ValueError, AttributeError, TypeError):
        return "openai"
