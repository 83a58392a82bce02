"""Runs a shell command beside a mock of both model APIs, and prints the requests that it received.

    unshare --net python mock.py COMMAND

It refuses to start unless loopback is the only interface that is up. If the last prompt asks for a recall, the
mock model runs the first `ctxladder recall` that its history offers, through the client's own shell tool.
"""

import fcntl
import json
import re
import socket
import struct
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8731
RECALL_PROMPT = "PLEASE-RECALL"

_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
requests = []


def bring_up_loopback_alone():
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            flags = struct.unpack_from("16sH", fcntl.ioctl(probe, _GET_FLAGS, struct.pack("16s24x", name.encode())))[1]
            if flags & _UP:
                sys.exit(f"{name} is up, so this is no fresh network namespace; the client was not started")
        fcntl.ioctl(probe, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def command_to_run(body):
    text = json.dumps(body)
    offered = re.search(r"ctxladder recall [0-9a-f]{12}", text)
    return offered[0] if offered and RECALL_PROMPT in text and len(requests) == 1 else None


def messages_events(body):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "ok"}
    if command := command_to_run(body):
        block = {"type": "tool_use", "id": "toolu_recall", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
    }
    stop = {"stop_reason": "tool_use" if command else "end_turn"}
    return [
        {
            "type": "message_start",
            "message": message | {"content": [], "usage": {"input_tokens": 9, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]


def responses_events(body):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}
    if command := command_to_run(body):
        arguments = json.dumps({"cmd": command, "login": False})
        item = {
            "type": "function_call",
            "name": "exec_command",
            "call_id": "call_recall",
            "arguments": arguments,
        }
    usage = {"input_tokens": 9, "output_tokens": 2, "total_tokens": 11}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}},
    ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        route = {"/v1/messages": messages_events, "/v1/responses": responses_events}.get(self.path.split("?")[0])
        if route is None:
            return self.send_error(404)
        requests.append(json.loads(body))
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in route(requests[-1]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(stream)))
        self.end_headers()
        return self.wfile.write(stream.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    bring_up_loopback_alone()
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    done = subprocess.run(
        ["sh", "-c", sys.argv[1]], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100
    )
    json.dump({"status": done.returncode, "out": done.stdout, "err": done.stderr, "requests": requests}, sys.stdout)
