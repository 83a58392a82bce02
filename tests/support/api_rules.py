"""The rules that the real APIs enforce and a mock does not. Written apart from the product's own mending."""

import base64
import io
import json
import re

from PIL import Image

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def check_image(data, media_type):
    image = Image.open(io.BytesIO(base64.b64decode(data, validate=True)))
    assert media_type == f"image/{image.format.lower()}"
    assert max(image.size) <= 16_000


def check_messages(messages):
    """Anthropic's Messages API, which joins neighbours of one role."""
    turns = []
    for message in (message for message in messages if message["role"] != "system"):
        assert blocks(message), "a message has no content"
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks(message))
        else:
            turns.append((message["role"], list(blocks(message))))
    assert turns[0][0] == "user"
    seen, waiting = set(), []
    for _, content in turns:
        results = [block for block in content if block["type"] == "tool_result"]
        assert sorted(block["tool_use_id"] for block in results) == sorted(waiting)
        assert content[: len(results)] == results, "results must come first"
        waiting = []
        for block in content:
            _check_block(block)
            if block["type"] == "tool_use":
                assert block["id"] not in seen
                seen.add(block["id"])
                waiting.append(block["id"])
    assert not waiting


def _check_block(block):
    kind = block["type"]
    assert kind in ("text", "image", "tool_use", "tool_result"), "nothing else is safe to replay"
    if kind == "text":
        assert block["text"].strip()
        block["text"].encode()
    elif kind == "image":
        check_image(block["source"]["data"], block["source"]["media_type"])
    elif kind == "tool_use":
        assert NAME.fullmatch(block["id"]) and NAME.fullmatch(block["name"])
        assert isinstance(block["input"], dict)
    else:
        assert block.get("content") or not block.get("is_error")
        for part in block["content"] if isinstance(block.get("content"), list) else ():
            _check_block(part)


def check_items(items):
    """OpenAI's Responses API, and what Codex would skip without a word."""
    seen, waiting = set(), {}
    for item in items:
        kind = item.get("type")
        assert kind != "reasoning"
        if kind in ("function_call", "custom_tool_call"):
            assert NAME.fullmatch(item["call_id"]) and NAME.fullmatch(item["name"])
            assert isinstance(item.get("arguments", item.get("input")), str)
            assert item["call_id"] not in seen
            seen.add(item["call_id"])
            waiting[item["call_id"]] = f"{kind}_output"
        elif kind.endswith("_output"):
            assert waiting.pop(item["call_id"]) == kind
            assert isinstance(item["output"], str | list)
        elif kind == "message":
            assert not waiting or item["role"] == "assistant"
            for part in item["content"]:
                assert part["type"] in ("input_text", "output_text", "input_image")
                if part["type"] == "input_image":
                    header, _, data = part["image_url"].partition(";base64,")
                    check_image(data, header.removeprefix("data:"))
    assert not waiting


def check_file(client, path):
    """Check a written session as the request that it would become."""
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    if client == "claude":
        chain = [record for record in records if "uuid" in record]
        assert [record["parentUuid"] for record in chain] == [
            None,
            *(record["uuid"] for record in chain[:-1]),
        ]
        assert sorted({record["timestamp"] for record in chain}) == [record["timestamp"] for record in chain]
        messages = [record["message"] for record in chain if "message" in record]
        assert not any("usage" in message for message in messages)
        check_messages(messages)
    else:
        assert records[0]["type"] == "session_meta"
        items = []
        for record in records:
            if record["type"] == "compacted":
                items = list(record["payload"]["replacement_history"])
            elif record["type"] == "response_item":
                items.append(record["payload"])
        check_items(items)
