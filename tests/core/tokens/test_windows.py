"""A model has one window, whether a session on it is the source or the target."""

import json

import pytest

from ctxladder_core.tokens.catalogue import Basis, window_of
from tests.support import gemini, pi
from tests.support.faults import report_after
from tests.support.sessions import EARLIER, chat, export
from tests.support.settings import write_files
from tests.support.windows import CLAUDE_WINDOWS, EARLIER_MODEL, LONG


def windows(path):
    report = report_after(path)
    return report.pressure.window_tokens, report.context.window_tokens


def is_guessed(path):
    return [finding.code for finding in report_after(path).findings].count("WINDOW_ASSUMED")


def on_claude(folder, model, served=None, tokens=None):
    session = chat("claude")
    session.model, session.tokens = served or model.partition("[")[0], tokens or session.tokens
    session.say("The last answer.")
    for record in session.records:
        record |= {"requestedModel": model} if record["type"] == "assistant" else {}
    return session.save(folder, EARLIER)


@pytest.mark.parametrize(("model", "settings", "window"), CLAUDE_WINDOWS)
def test_claudes_settings_decide_its_window(home, tmp_path, model, settings, window):
    write_files(home, {".claude/settings.json": json.dumps(settings)})
    assert windows(on_claude(tmp_path, model)) == (window, window)


@pytest.mark.parametrize(
    ("chosen", "window"), [(LONG, 1_000_000), (f"{EARLIER_MODEL}[1M]", 1_000_000), ("opus[1m]", 200_000)]
)
def test_the_suffix_in_the_settings_counts_for_the_model_that_it_names(home, tmp_path, chosen, window):
    write_files(home, {".claude/settings.json": json.dumps({"model": chosen})})
    assert windows(on_claude(tmp_path, EARLIER_MODEL)) == (window, window)


def test_a_setting_holds_even_if_the_session_has_passed_it(home, tmp_path):
    write_files(home, {".claude/settings.json": '{"autoCompactWindow": 150000}'})
    report = report_after(on_claude(tmp_path, "claude-opus-4-8", tokens=300_000))
    assert (report.pressure.window_tokens, report.pressure.utilization_ratio) == (150_000, 1)
    assert "settings" in report.pressure.provenance


@pytest.mark.parametrize(
    ("model", "tokens", "window", "guesses"),
    [("deepseek-chat", None, 128_000, 0), ("house-model", None, 64_000, 1), ("house-model", 90_000, 128_000, 1)],
)
def test_another_makers_model_in_claude_has_its_own_window(tmp_path, model, tokens, window, guesses):
    assert windows(path := on_claude(tmp_path, model, tokens=tokens)) == (window, window)
    assert is_guessed(path) == guesses


def test_behind_a_gateway_the_model_that_was_asked_for_is_resumed(tmp_path):
    exported = export(on_claude(tmp_path, "claude-sonnet-4-6", served="glm-4.7"))
    assert "--model=claude-sonnet-4-6" in exported.resume_command and "glm" not in exported.resume_command


@pytest.mark.parametrize(
    ("models", "is_pinned"), [(["gemini-2.5-flash"], True), (["gemini-2.5-pro", "gemini-2.5-flash"], False)]
)
def test_gemini_is_not_held_to_a_model_that_it_fell_back_on(tmp_path, models, is_pinned):
    session = gemini.Session()
    for model in models:
        session.prompt("go on")
        session.message("gemini", "done", model=model)
    assert ("--model" in export(session.save(tmp_path)).resume_command) == is_pinned


def on_codex(folder, model):
    session = chat("codex")
    session.add("turn_context", model=model)
    session.add("event_msg", type="token_count", info={"model_context_window": 258_400})
    return session.save(folder, EARLIER)


@pytest.mark.parametrize(
    ("model", "window"), [("gpt-6-sol", 258_400), ("gpt-4o", 128_000), ("gpt-oss:120b", 128_000), ("house", 64_000)]
)
def test_codexs_usual_window_is_not_believed_of_a_smaller_model(tmp_path, model, window):
    assert windows(on_codex(tmp_path, model)) == (window, window)


def test_codexs_own_catalogue_comes_first(home, tmp_path):
    models = [{"slug": "house", "context_window": 100_000}, {"slug": "gpt-6.1-sol", "context_window": 500_000}]
    write_files(home, {".codex/models_cache.json": json.dumps({"models": models})})
    assert windows(path := on_codex(tmp_path, "house")) == (95_000, 95_000) and not is_guessed(path)
    assert export(path, model="gpt-6.1-sol").context.window_tokens == 475_000


def test_the_catalogue_that_comes_with_pi_comes_before_ours(tmp_path, monkeypatch):
    package = tmp_path / "lib/node_modules/@earendil-works"
    models = {"an-api": {"chat:gpt-5": {"contextWindow": 128_000}}}
    write_files(package, {"pi-ai/dist/providers/data/gateway.json": json.dumps(models), "pi-coding-agent/cli.js": ""})
    (package / "pi-coding-agent/cli.js").chmod(0o700)
    (tmp_path / "pi").symlink_to(package / "pi-coding-agent/cli.js")
    session = pi.Session()
    session.prompt("first prompt")
    session.reply("first answer", provider="gateway", model="gpt-5")
    for path, window in ((str(tmp_path), 128_000), ("", 258_400)):
        monkeypatch.setenv("PATH", path)
        assert windows(session.save(tmp_path / "sessions")) == (window, window)


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("openai/gpt-4o-mini", 128_000),
        ("openrouter/openai/gpt-5.2-chat", 128_000),
        ("gpt-4.1", 1_000_000),
        ("amazon-bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", 200_000),
        ("fireworks/accounts/fireworks/models/kimi-k2p6", 256_000),
        ("Qwen/Qwen3-Coder-480B", 128_000),
        ("gpt-4", None),
        ("google/gemini-3-pro-image", None),
        ("foo3", None),
        (None, None),
    ],
)
def test_a_family_is_known_under_any_providers_spelling(name, tokens):
    window = window_of(name)
    assert (window.tokens, window.basis) == ((tokens, Basis.MODEL) if tokens else (64_000, Basis.GUESS))
