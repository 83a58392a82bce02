"""Forks a thread as Codex's own front ends do: `app_server.py CODEX THREAD TURN`. Prints the fork's id."""

import json
import subprocess
import sys


def fork(codex, thread, last_turn):
    with subprocess.Popen([codex, "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def ask(number, method, **params):
            print(json.dumps({"id": number, "method": method, "params": params}), file=server.stdin, flush=True)
            answer = next(answer for answer in map(json.loads, server.stdout) if answer.get("id") == number)
            assert "result" in answer, answer
            return answer["result"]

        ask(1, "initialize", clientInfo={"name": "test", "version": "0"})
        print(json.dumps({"method": "initialized"}), file=server.stdin, flush=True)
        return ask(2, "thread/fork", threadId=thread, lastTurnId=last_turn)["thread"]["id"]


if __name__ == "__main__":
    print(fork(*sys.argv[1:]))
