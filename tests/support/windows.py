"""Claude Code's settings, each with the window that its own `/context` shows."""

CURRENT, EARLIER_MODEL = "claude-opus-4-8", "claude-opus-4-6"
LONG = f"{EARLIER_MODEL}[1m]"


def per_model(name, window):
    return {"modelSettings": {name: {"autoCompactWindow": window}}}


def variables(**values):
    return {"env": values}


CLAUDE_WINDOWS = [
    (CURRENT, {}, 400_000),
    (f"{CURRENT}[1m]", {}, 400_000),
    (EARLIER_MODEL, {}, 200_000),
    (LONG, {}, 1_000_000),
    (f"{EARLIER_MODEL}[1M]", {}, 1_000_000),
    ("opus[1M]", {}, 400_000),
    (CURRENT, {"autoCompactWindow": 150_000}, 150_000),
    (CURRENT, {"autoCompactWindow": 600_000}, 600_000),
    (CURRENT, {"autoCompactWindow": 50_000}, 400_000),
    (EARLIER_MODEL, {"autoCompactWindow": 600_000}, 200_000),
    (LONG, {"autoCompactWindow": 600_000}, 600_000),
    (CURRENT, {"autoCompactWindow": 300_000} | per_model(CURRENT, 220_000), 220_000),
    (CURRENT, {"autoCompactWindow": 300_000} | per_model(CURRENT, "auto"), 400_000),
    (CURRENT, per_model(EARLIER_MODEL, 220_000), 400_000),
    ("claude-sonnet-4-5-20250929", per_model("claude-sonnet-4-5", 120_000), 120_000),
    (CURRENT, {"autoCompactWindow": 300_000} | variables(CLAUDE_CODE_AUTO_COMPACT_WINDOW="250k"), 250_000),
    (CURRENT, variables(CLAUDE_CODE_AUTO_COMPACT_WINDOW="50000"), 100_000),
    (CURRENT, variables(CLAUDE_CODE_DISABLE_1M_CONTEXT="1"), 200_000),
    (LONG, variables(CLAUDE_CODE_DISABLE_1M_CONTEXT="true"), 200_000),
    (CURRENT, {"autoCompactWindow": 600_000} | variables(CLAUDE_CODE_DISABLE_1M_CONTEXT="1"), 200_000),
    (CURRENT, {"autoCompactEnabled": False}, 1_000_000),
    (CURRENT, variables(CLAUDE_CODE_MAX_CONTEXT_TOKENS="90000"), 400_000),
    ("deepseek-chat", variables(CLAUDE_CODE_MAX_CONTEXT_TOKENS="90000"), 90_000),
    ("deepseek-chat[1m]", {}, 1_000_000),
    ("opus[1m]", variables(ANTHROPIC_DEFAULT_OPUS_MODEL=EARLIER_MODEL), 1_000_000),
]
