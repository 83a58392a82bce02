"""Installing the status line and the hooks."""

from ctxladder_core.usecases.setup import AgentSetup, SettingChange, Setup

__all__ = ["AgentSetup", "SettingChange", "Setup"]
