"""Calls methods of `codex app-server` on one thread, and prints their results.

    python app_server.py '[["thread/resume", {"threadId": "…"}], ["thread/goal/get", {}]]'

A step that is only a name waits for that notification.
"""

import json
import subprocess
import sys

if __name__ == "__main__":
    steps = [["initialize", {"clientInfo": {"name": "test", "version": "1"}}], *json.loads(sys.argv[1])]
    results, thread = [], {}
    with subprocess.Popen(["codex", "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        messages = map(json.loads, server.stdout)
        for number, step in enumerate(steps):
            if isinstance(step, str):
                next(message for message in messages if message.get("method") == step)
                continue
            request = {"id": number, "method": step[0], "params": thread | step[1]}
            print(json.dumps(request), file=server.stdin, flush=True)
            results.append(next(message for message in messages if message.get("id") == number)["result"])
            thread = {"threadId": results[-1]["thread"]["id"]} if "thread" in results[-1] else thread
        server.stdin.close()
        server.stdout.read()
    print(json.dumps(results[1:]))
