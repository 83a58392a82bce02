"""Seeded synthetic sessions of any size, in the shapes that Claude Code and Codex write.

A session never compacts, so the whole file is live context: the worst case for the ladder. It ends at a usage limit.
"""

import base64
import json
import random
import uuid
from datetime import UTC, datetime, timedelta

CWD = "/home/dev/shop"
LIMIT = "You've hit your limit · resets 3pm (UTC)"
WORDS = [
    "order",
    "cart",
    "price",
    "user",
    "token",
    "cache",
    "retry",
    "queue",
    "index",
    "parse",
    "schema",
    "event",
    "worker",
    "batch",
    "client",
    "server",
    "config",
    "status",
    "error",
    "result",
    "value",
    "total",
    "amount",
    "session",
    "handler",
    "stock",
]
FILLER = [
    "the",
    "a",
    "we",
    "should",
    "then",
    "because",
    "so",
    "it",
    "is",
    "that",
    "with",
    "for",
    "and",
    "not",
    "in",
    "to",
]


class Base:
    def __init__(self, out, seed):
        self.out, self.rng = out, random.Random(seed)
        self.now = datetime(2026, 9, 1, 9, tzinfo=UTC)
        self.size = self.calls = self.compactions = 0
        self.context = 18_000
        self.id = self.uid()
        self.files = [f"src/{self.rng.choice(WORDS)}/{self.name()}.py" for _ in range(120)]
        self.pool = [self.code_line() for _ in range(6000)]

    def uid(self):
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def hex(self, n):
        return self.rng.randbytes(n // 2).hex()

    def blob(self, n):
        return base64.b64encode(self.rng.randbytes(n * 3 // 4)).decode()

    def name(self):
        return "_".join(self.rng.sample(WORDS, 2))

    def stamp(self):
        self.now += timedelta(milliseconds=self.rng.randint(20, 4000))
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def code_line(self):
        a, b, n = self.name(), self.name(), self.rng.randint(0, 999)
        if self.rng.random() < 0.01:
            return f"    # {a} → café 注文 ✓"
        return self.rng.choice(
            [
                f"def {a}({b}, limit={n}):",
                f'    {a} = {b}.get("{a}", {n})',
                f"    if not {a}:",
                f'        raise ValueError(f"bad {a}: {{{b}!r}}")',
                f"    return [{a}(x) for x in {b}]",
                "",
            ]
        )

    def code(self, lines):
        return "\n".join(self.rng.choices(self.pool, k=max(1, lines)))

    def prose(self, n):
        return " ".join(self.rng.choices(WORDS + FILLER * 3, k=n)).capitalize() + "."

    def action(self):
        """Return (kind, path, text) with a heavy-tailed size."""
        self.calls += 1
        kind = self.rng.choices(["read", "test", "grep", "edit", "write"], [38, 25, 15, 18, 4])[0]
        path = self.rng.choice(self.files)
        n = min(1100, int(self.rng.lognormvariate(4.3, 1.1)) + 2)
        if kind == "test":
            text = "\n".join(f"tests/test_{self.name()}.py::test_{i} PASSED [{i % 100:3}%]" for i in range(n // 2 + 1))
        elif kind == "grep":
            text = "\n".join(f"{path}:{i + 1}:{x}" for i, x in enumerate(self.code(n // 3).split("\n")))
        else:
            text = self.code(n // 6 if kind == "edit" else n)
        return kind, path, f"# OUT-{self.calls}\n{text}" if kind in ("read", "test", "grep") else text

    def grow(self, text):
        self.context += int(len(text) / 3.4) + 8

    def write(self, record):
        line = json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
        self.out.write(line)
        self.size += len(line)


class Claude(Base):
    parent = None

    def record(self, kind, **fields):
        me = self.uid()
        self.write(
            {
                "parentUuid": self.parent,
                "isSidechain": False,
                "userType": "external",
                "cwd": CWD,
                "sessionId": self.id,
                "version": "2.1.80",
                "gitBranch": "main",
                "type": kind,
                **fields,
                "uuid": me,
                "timestamp": self.stamp(),
            }
        )
        self.parent = me

    def assistant(self, blocks, stop):
        """One API response is stored as one record per block, all with the same message id."""
        mid, rid = "msg_01" + self.hex(22), "req_01" + self.hex(22)
        usage = {
            "input_tokens": 3,
            "cache_creation_input_tokens": 900,
            "service_tier": "standard",
            "cache_read_input_tokens": self.context - 903,
            "output_tokens": self.rng.randint(40, 600),
        }
        for block in blocks:
            self.record(
                "assistant",
                requestId=rid,
                message={
                    "model": "claude-opus-4-6",
                    "id": mid,
                    "type": "message",
                    "role": "assistant",
                    "content": [block],
                    "stop_reason": stop if block is blocks[-1] else None,
                    "stop_sequence": None,
                    "usage": usage,
                },
            )
            self.grow(block.get("text") or json.dumps(block.get("input", "")))

    def prompt(self, text, image=False):
        mid, content = self.uid(), text
        self.write(
            {
                "type": "file-history-snapshot",
                "messageId": mid,
                "isSnapshotUpdate": False,
                "snapshot": {"messageId": mid, "trackedFileBackups": {}, "timestamp": self.stamp()},
            }
        )
        if image:
            source = {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgoA" + self.blob(200_000)}
            content = [{"type": "text", "text": text}, {"type": "image", "source": source}]
            self.context += 1500
        self.record("user", message={"role": "user", "content": content})
        self.grow(text)

    def step(self, finish=True):
        blocks, results = [], []
        if self.rng.random() < 0.4:
            blocks.append({"type": "thinking", "thinking": "", "signature": self.blob(700)})
        if self.rng.random() < 0.5:
            blocks.append({"type": "text", "text": self.prose(20)})
        for _ in range(2 if finish and self.rng.random() < 0.12 else 1):
            kind, path, text = self.action()
            path, cid = f"{CWD}/{path}", "toolu_01" + self.hex(22)
            if kind == "read":
                lines = text.split("\n")
                name, args = "Read", {"file_path": path}
                body = "\n".join(f"{i + 1:6}→{x}" for i, x in enumerate(lines))
                side = {
                    "type": "text",
                    "file": {
                        "filePath": path,
                        "content": text,
                        "numLines": len(lines),
                        "startLine": 1,
                        "totalLines": len(lines),
                    },
                }
            elif kind == "edit":
                name, args = "Edit", {"file_path": path, "old_string": self.code(4), "new_string": text}
                body = f"Updated {path}. OUT-{self.calls}"
                side = {
                    "filePath": path,
                    "oldString": args["old_string"],
                    "newString": text,
                    "replaceAll": False,
                    "originalFile": self.code(120),
                    "structuredPatch": [],
                    "userModified": False,
                }
            elif kind == "write":
                name, args, body = "Write", {"file_path": path, "content": text}, f"Created {path}. OUT-{self.calls}"
                side = {"type": "create", "filePath": path, "content": text, "structuredPatch": []}
            else:
                command = "pytest -v" if kind == "test" else f"rg -n {self.name()} src"
                name, args, body = "Bash", {"command": command, "description": self.prose(4)}, text
                side = {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
            failed = kind == "test" and self.rng.random() < 0.2
            if failed:
                body = f"Exit code 1\n{body}\nFAILED test_{self.name()} - AssertionError"
                side = "Error: " + body
            blocks.append({"type": "tool_use", "id": cid, "name": name, "input": args})
            results.append(({"tool_use_id": cid, "type": "tool_result", "content": body, "is_error": failed}, side))
        self.assistant(blocks, "tool_use")
        for block, side in results if finish else []:
            self.record("user", message={"role": "user", "content": [block]}, toolUseResult=side)
            self.grow(block["content"])

    def answer(self, text):
        self.assistant([{"type": "text", "text": text}], "end_turn")
        self.record("system", subtype="turn_duration", durationMs=self.rng.randint(5000, 400_000), isMeta=False)

    def abandoned(self):
        parent, context = self.parent, self.context
        self.prompt("ABANDONED drop the orders table")
        self.answer("ABANDONED understood")
        self.parent, self.context = parent, context

    def limit(self):
        zero = dict.fromkeys(
            ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"], 0
        )
        self.record(
            "assistant",
            isApiErrorMessage=True,
            error="rate_limit",
            message={
                "id": self.uid(),
                "model": "<synthetic>",
                "role": "assistant",
                "type": "message",
                "usage": zero,
                "stop_reason": "stop_sequence",
                "stop_sequence": "",
                "content": [{"type": "text", "text": LIMIT}],
            },
        )


class Codex(Base):
    def __init__(self, out, seed):
        super().__init__(out, seed)
        self.prompts, self.total, self.turn = [], 0, None
        self.record(
            "session_meta",
            id=self.id,
            timestamp=self.stamp(),
            cwd=CWD,
            originator="codex_cli_rs",
            cli_version="0.116.0",
            source="cli",
            model_provider="openai",
            base_instructions={"text": self.prose(2000)},
            git={"commit_hash": self.hex(40), "branch": "main"},
        )
        self.message("developer", f"<permissions instructions>{self.prose(150)}</permissions instructions>")
        self.message(
            "user", f"<environment_context>\n  <cwd>{CWD}</cwd>\n  <shell>bash</shell>\n</environment_context>"
        )

    def record(self, kind, **payload):
        self.write({"timestamp": self.stamp(), "type": kind, "payload": payload})

    def message(self, role, text, extra=()):
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}, *extra]
        self.record("response_item", type="message", role=role, content=content)
        self.grow(text)

    def count(self, used=42.0):
        self.total += self.context

        def usage(n):
            return {
                "input_tokens": n,
                "cached_input_tokens": n - 900,
                "output_tokens": 200,
                "reasoning_output_tokens": 64,
                "total_tokens": n + 200,
            }

        self.record(
            "event_msg",
            type="token_count",
            info={
                "total_token_usage": usage(self.total),
                "last_token_usage": usage(self.context),
                "model_context_window": 258_400,
            },
            rate_limits={"primary": {"used_percent": used, "window_minutes": 300, "resets_at": 1788300000}},
        )

    def prompt(self, text, image=False):
        self.turn = self.uid()
        self.record("event_msg", type="task_started", turn_id=self.turn, model_context_window=258_400)
        self.record(
            "turn_context",
            turn_id=self.turn,
            cwd=CWD,
            approval_policy="on-request",
            effort="high",
            sandbox_policy={"type": "workspace-write", "network_access": False},
            model="gpt-5.4",
            summary="auto",
        )
        url = image and "data:image/png;base64,iVBORw0KGgoA" + self.blob(200_000)
        self.message("user", text, [{"type": "input_image", "image_url": url}] if image else [])
        self.record("event_msg", type="user_message", message=text, images=[], local_images=[])
        self.context += 1500 * image
        self.prompts.append(text)

    def step(self, finish=True):
        if self.rng.random() < 0.7:
            self.record(
                "response_item",
                type="reasoning",
                summary=[],
                content=None,
                encrypted_content="gAAAAAB" + self.blob(1400),
            )
        kind, path, text = self.action()
        cid = "call_" + self.hex(24)
        if kind in ("edit", "write"):
            call = "custom_tool_call"
            head = f"*** Update File: {path}\n@@" if kind == "edit" else f"*** Add File: {path}"
            args = f"*** Begin Patch\n{head}\n+" + text.replace("\n", "\n+") + "\n*** End Patch\n"
            self.record("response_item", type=call, status="completed", call_id=cid, name="apply_patch", input=args)
            body = json.dumps({"output": f"M {path} OUT-{self.calls}\n", "metadata": {"exit_code": 0}})
        else:
            call = "function_call"
            command = {"read": f"cat {path}", "test": "pytest -v", "grep": f"rg -n {self.name()} src"}[kind]
            args = json.dumps({"cmd": command, "workdir": CWD})
            self.record("response_item", type=call, name="exec_command", arguments=args, call_id=cid)
            code = int(kind == "test" and self.rng.random() < 0.2)
            body = f"Wall time: 0.41 seconds\nProcess exited with code {code}\nOutput:\n{text}"
        self.count()
        self.grow(args)
        if finish:
            self.record("response_item", type=call + "_output", call_id=cid, output=body)
            self.grow(body)

    def answer(self, text):
        self.record("event_msg", type="agent_message", message=text)
        self.message("assistant", text)
        self.count()
        self.record("event_msg", type="task_complete", turn_id=self.turn, last_agent_message=text)

    def abandoned(self):
        context = self.context
        self.prompt("ABANDONED drop the orders table")
        self.answer("ABANDONED understood")
        self.record("event_msg", type="thread_rolled_back", num_turns=1)
        self.prompts.pop()
        self.context = context

    def limit(self):
        self.count(used=100.0)
        self.record("event_msg", type="error", message=LIMIT, codex_error_info="usage_limit_exceeded")
        self.record("event_msg", type="task_complete", turn_id=self.turn, last_agent_message=None)


def make_session(client, megabytes, path):
    with path.open("wb") as out:
        session, turn = {"claude": Claude, "codex": Codex}[client](out, f"{client}:1"), 0
        while session.size < megabytes * 1e6:
            rule = "RULE-0 never edit migrations/. " if turn == 0 else ""
            session.prompt(f"PROMPT-{turn} {rule}{session.prose(session.rng.randint(8, 70))}", image=turn % 40 == 7)
            for _ in range(min(60, int(session.rng.expovariate(1 / 10)) + 1)):
                session.step()
            session.answer(f"ANSWER-{turn} {session.prose(session.rng.randint(40, 200))}")
            if turn == 3:
                session.abandoned()
            turn += 1
        session.prompt(f"PROMPT-{turn} now fix the failing checkout test")
        session.step()
        session.limit()
