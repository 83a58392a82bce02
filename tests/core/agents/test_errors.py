"""What the words of an error mean, and that they mean it in every agent."""

import json
from datetime import datetime, timedelta

import pytest

from ctxladder_core.agents.claude import notices
from ctxladder_core.agents.kit.errors import read_error, reset_time
from ctxladder_core.agents.kit.redaction import AllowList, Redactor
from ctxladder_core.conversation.model import FailedRequests, Limit
from tests.support.faults import AGENTS, ending_in, report_after
from tests.support.sessions import NOW

every_agent = pytest.mark.parametrize("agent", AGENTS)

MEANINGS = {
    None: ("Request was aborted.", "API Error: The user aborted a request."),
    "failure": (
        "Something that no server has said before",
        "Throttling error: Too many tokens, please wait before trying again.",
        "Too many tokens, please wait before trying again.",
        "The operation was aborted due to timeout",
        "503 upstream connect error: invalid argument",
        "429 Rate limited. Please wait 30 seconds before trying again.",
        "429 Slow down, retry after 30",
        "Service unavailable: too many tokens are in flight",
        "API Error: 429 This request would exceed your organization's rate limit of 30,000 input tokens per minute",
        "API Error: Request rejected (429) · Number of requests has exceeded your per-minute rate limit",
        "Rate limit reached for gpt-5.5 on tokens per min (TPM): Limit 30000. Please try again in 1.2s.",
        "429 Too Many Requests. Please try again in 20s.",
        "429 You exceeded your current quota. quotaId: GenerateRequestsPerMinutePerProjectPerModel-FreeTier",
        "API Error: Server is temporarily limiting requests (not your usage limit) · Rate limited",
        'API Error: 529 {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}',
        "API Error: 500 Internal server error",
        "stream disconnected before completion",
    ),
    "quota": (
        *notices.EXHAUSTED,
        "You’ve reached your weekly limit",
        '402 {"error":{"type":"billing_error"}}',
        'API Error: 400 {"error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}',
        "429 You exceeded your current quota, please check your plan and billing details. insufficient_quota",
        "429 RESOURCE_EXHAUSTED GenerateRequestsPerDayPerProjectPerModel-FreeTier. Please retry in 34.5s.",
        "FreeUsageLimitError",
        "429 Quota exceeded for metric: generate_content_free_tier_input_token_count, limit: 250000",
        "Too many tokens per day, please wait before trying again.",
        "Daily token limit exceeded",
        "You have exceeded your weekly request limit",
        "403 Key limit exceeded (monthly limit)",
        "Your quota has been exhausted",
        "400 Budget has been exceeded! Current cost: 10.2",
        "429 Too many requests, retry after 7200s",
        "Throttling error: Too many tokens per day, please wait before trying again.",
        "400 You have reached your specified API usage limits. You will regain access on 2027-01-01 at 00:00 UTC.",
        "API Error: Request rejected (429)",
    ),
    "too-long": (
        "Prompt is too long",
        "400 This model's maximum context length is 128000 tokens.",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "Codex ran out of room in the model's context window.",
        "429 Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000.",
        "API Error: Usage credits required for 1M context",
        "429 Extra usage is required for long context requests.",
    ),
    "ciphertext": ("invalid_encrypted_content", "Item with id 'cmp_0a1b' not found."),
    "missing-item": ("404 Item with id 'rs_0a1b' not found. Items are not persisted when `store` is set to false.",),
    "compaction-loop": ("Autocompact is thrashing: the context refilled to the limit within 3 turns",),
    "recording": ("400 mime_type: video/mp4 is not supported in function_response.parts.",),
    "policy": ('{"error":{"code":"invalid_prompt"}}', "400 Output blocked by content filtering policy"),
    "model": ('{"error":{"code":"model_not_found"}}', "API Error: 404 page not found", "unexpected status 404"),
    "access": ("API Error: 403 Request not allowed", "HTTP 403", '{"error":{"code":403}}'),
    "reasoning": ("API Error: 400 messages.3.content.0: Invalid `signature` in `thinking` block",),
    "oversized-input": ("Invalid 'input[429].arguments': string too long.",),
    "image": ("API Error: 400 Could not process image", "image dimensions exceed max allowed size"),
    "document": ("API Error: 400 The PDF specified was not valid.",),
    "unpaired-call": (
        "API Error: 400 messages.429: `tool_use` ids were found without `tool_result` blocks",
        "No tool output found for function call call_rate_limit.",
    ),
    "empty-text": ("API Error: 400 messages: text content blocks must be non-empty",),
    "bad-character": ("API Error: 400 The request body is not valid JSON: no low surrogate in string",),
    "bad-name": ("API Error: 400 tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",),
    "login": ("Login expired · Please run /login", "unexpected status 401 Unauthorized"),
    "invalid": (
        "400 You have reached your maximum number of files",
        "API Error: 400 something new",
        '{"error":{"type":"invalid_request_error"}}',
    ),
}


def meaning(text):
    trouble = read_error(text, 1, NOW)
    return {Limit: "quota", FailedRequests: "failure"}.get(type(trouble)) or (trouble and trouble.objection)


def redacted(text):
    return Redactor(AllowList({}), ()).error(text)


@pytest.mark.parametrize(("expected", "text"), [(key, text) for key, group in MEANINGS.items() for text in group])
def test_what_an_error_means_survives_redaction(expected, text):
    assert meaning(text) == meaning(redacted(text)) == expected


@every_agent
@pytest.mark.parametrize("kind", filter(None, MEANINGS))
def test_an_error_that_no_reply_has_followed_is_never_fine(tmp_path, agent, kind):
    text = MEANINGS[kind][0]
    report = report_after(ending_in(text, agent, tmp_path))
    assert report.verdict == {"quota": "quota out", "failure": "failed"}.get(kind, "refused")
    shown = (report.diagnosis or report.failure or report.quota).server_message
    assert shown and (shown in text or text in shown)


@pytest.mark.parametrize("kind", ["login", "access", "model", "policy"])
def test_it_is_said_when_an_export_cannot_help(cli, tmp_path, kind):
    path = ending_in(MEANINGS[kind][0], "codex", tmp_path)
    for command in ("status", "report"):
        said = cli(command, path).out
        assert "An export is no cure" in said and "It said: " in said and "ctxladder export" not in said


TOO_LONG = {
    "prompt is too long: 213462 tokens > 200000 maximum": 200_000,
    "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000": 200_000,
    '413 {"error":{"type":"request_too_large"}}': None,
    "413": None,
    'github-copilot API error (413): {"message":"failed to parse request"}': None,
    "400 status code (no body)": None,
    "400: decoded body exceeds 50331648 bytes": None,
    "Prompt exceeds max length": None,
    "Input is too long for requested model": None,
    "Your input exceeds the context window of this model": None,
    "Requested token count exceeds the model's maximum context length of 131,072 tokens": 131_072,
    "litellm.ContextWindowExceededError: Max Input Tokens=128000, Got=130000": 128_000,
    "Input length (265330) exceeds model's maximum context length (262144).": 262_144,
    "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)": 1_048_575,
    "This model's maximum prompt length is 131072 but the request contains 537812 tokens": 131_072,
    "Please reduce the length of the messages or completion": None,
    "This endpoint's maximum context length is 65536 tokens. However, you requested about 70000": 65_536,
    "Input length 140000 exceeds the maximum allowed input length of 131,040 tokens.": 131_040,
    "The input (140000 tokens) is longer than the model's context length (131072 tokens).": 131_072,
    "500 the request exceeds the available context size (32768 tokens), try increasing it": 32_768,
    "tokens to keep from the initial prompt is greater than the context length (n_keep: 9000 >= n_ctx: 8192)": 8_192,
    "prompt token count of 64912 exceeds the limit of 64000": 64_000,
    "invalid params, context window exceeds limit (2013)": None,
    "Your request exceeded model token limit: 262144 (requested: 291351)": 262_144,
    "Prompt has 70,100 tokens, but the configured context size is 65,536 tokens": 65_536,
    "Prompt contains 140000 tokens, too large for model with 131072 maximum context length": 131_072,
    "model_context_window_exceeded": None,
    "prompt too long; exceeded max context length by 12345 tokens": None,
    "Range of input length should be [1, 129024]": 129_024,
    "context_length_exceeded": None,
    "400 Input tokens exceed the configured limit of 272000 tokens": 272_000,
    "422 Input validation error: `inputs` tokens + `max_new_tokens` must be <= 32769": 32_769,
    "The model is loaded with context length of only 4096 tokens": 4_096,
    "Too many tokens": None,
    "Token limit exceeded": None,
}


@every_agent
def test_every_wording_of_too_long_is_known_with_the_window_that_it_names(tmp_path, agent):
    for text, window in TOO_LONG.items():
        report = report_after(ending_in(text, agent, tmp_path))
        assert (text, report.diagnosis.objection, report.diagnosis.window) == (text, "too-long", window)
        assert not window or report.pressure.window_tokens == window >= report.context.window_tokens


@pytest.mark.parametrize(
    ("notice", "expected"),
    [
        ("resets 3pm (UTC)", "2026-06-09T15:00"),
        ("resets 9:30am (UTC)", "2026-06-10T09:30"),
        ("resets 3pm (Europe/Berlin)", "2026-06-09T13:00"),
        ("resets Jan 2, 5am (UTC)", "2027-01-02T05:00"),
        ("resets at 14:00 UTC", "2026-06-09T14:00"),
        ("resets at 3:15 PM PST", "2026-06-09T23:15"),
        ("resets tomorrow at 3pm", "2026-06-10T15:00"),
        ("resets at midnight UTC", "2026-06-10T00:00"),
        ("resets Jun 14 (Europe/Berlin)", "2026-06-13T22:00"),
        ("Resets on January 15, 2027", "2027-01-15T00:00"),
        ("blocked until 2026-06-12T00:00:00Z", "2026-06-12T00:00"),
        ("try again in an hour", "2026-06-09T13:10"),
        ("resets in 1 month", "2026-07-10T12:10"),
        ("Please wait 7200 seconds before retrying", "2026-06-09T14:10"),
        ("Retry after 7200", "2026-06-09T14:10"),
        ("{'resets_at': 1781017200}", "2026-06-09T15:00"),
        ("try again later", None),
        ("Try again in 1 day 2 hours", "2026-06-10T14:10"),
        ("Try again in ~90 min.", "2026-06-09T13:40"),
        ("try again at Jun 12th, 2026 4:05 PM.", "2026-06-12T16:05"),
        ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01T00:00"),
        ("Your limit will reset at 2026-06-10T08:00:00+08:00", "2026-06-10T00:00"),
        ("will reset after 19h12m", "2026-06-10T07:22"),
        ("retry after 7200s", "2026-06-09T14:10"),
        ("Retry after 7200 seconds", "2026-06-09T14:10"),
        ("Retry-After: 7200", "2026-06-09T14:10"),
        ('{"retryDelay": "3600s"}', "2026-06-09T13:10"),
        ('{"resets_in_seconds":3600}', "2026-06-09T13:10"),
        ('{"resets_at":1781017200,"resets_in_seconds":1}', "2026-06-09T15:00"),
        ('"{\\"resets_at\\": \\"2026-06-09T15:00:00Z\\"}"', "2026-06-09T15:00"),
        ('{"X-RateLimit-Reset":"1781017200000"}', "2026-06-09T15:00"),
        ("Claude AI usage limit reached|1781017200", "2026-06-09T15:00"),
        ("resets 3pm (Nowhere/Land)", None),
        ("resets on 2026-13-45", None),
    ],
)
def test_reset_times(notice, expected):
    moment = expected and datetime.fromisoformat(f"{expected}Z")
    assert reset_time(notice, NOW) == reset_time(redacted(notice), NOW) == moment


@pytest.mark.parametrize(
    ("notice", "lasts"),
    [
        ("You've hit your limit", timedelta(hours=5)),
        ("429 requests per day. Please retry in 34s.", timedelta(days=1)),
        ("You have exhausted your daily quota.", timedelta(days=1)),
        ("You've hit your weekly limit", timedelta(days=7)),
        ("You've hit your monthly spend limit", timedelta(days=31)),
    ],
)
def test_a_limit_that_names_no_time_is_taken_to_last_its_period_and_then_may_be_back(cli, tmp_path, notice, lasts):
    path, minute = ending_in(notice, "pi", tmp_path), timedelta(minutes=1)
    before, after = (report_after(path, seconds=wait.total_seconds()) for wait in (lasts - minute, lasts + minute))
    assert (before.verdict, before.quota.reset_assumed) == ("quota out", True)
    assert (after.verdict, after.quota.exhausted) == ("quota back?", False)
    assert cli("report", path).out.startswith("Quota may be back")


@every_agent
def test_a_stated_reset_that_has_passed_means_that_the_quota_is_back(tmp_path, agent):
    path = ending_in("You've hit your limit. Try again in 3h.", agent, tmp_path)
    assert [report_after(path, hours=hours).verdict for hours in (2, 4)] == ["quota out", "quota back"]


@every_agent
@pytest.mark.parametrize(
    "notice",
    [
        "Credit balance is too low",
        "402 Insufficient Balance",
        "429 insufficient_quota",
        "Quota exceeded. Check your plan and billing details.",
    ],
)
def test_a_lack_of_credit_does_not_pass_with_time(tmp_path, agent, notice):
    report = report_after(ending_in(notice, agent, tmp_path), days=400)
    assert (report.verdict, report.quota.needs_payment, report.quota.resets_at) == ("quota out", True, None)


@pytest.mark.parametrize(
    ("notice", "model"),
    [
        ("You've hit your Opus limit · resets 3pm", "Opus"),
        ("You've hit your weekly Opus limit", "Opus"),
        ("Usage limit reached for gemini-2.5-pro", "gemini-2.5-pro"),
        ("You've hit your usage limit for codex_other. Switch to another model now", "this model"),
        ("Opus weekly limit reached", "Opus"),
        ("You've reached your Fable 5 limit", "Fable 5"),
        ("You've hit your usage limit for GPT-5.3-Codex-Spark. Switch to another model.", "GPT-5.3-Codex-Spark"),
        ("You have exhausted your capacity on this model.", "this model"),
        ("You've hit your weekly limit", ""),
    ],
)
def test_a_limit_may_be_on_one_model(notice, model):
    assert read_error(notice, 1, NOW).model == read_error(redacted(notice), 1, NOW).model == model


def test_the_servers_sentence_is_taken_out_of_every_wrapping():
    inner = json.dumps({"error": {"message": "The region is closed for the night."}})
    error = json.dumps({"error": {"message": "Provider returned error", "metadata": {"raw": inner}}})
    assert read_error(f"500 {error}", 1, NOW).message == "The region is closed for the night."
