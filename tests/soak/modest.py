"""The modest principal of the `mixed` trials, in a process of its own so that no other load delays it.

It makes one request at a time until its input ends, and then prints their times and its failures as JSON.
"""

import http.client
import json
import select
import sys
import time

OLD, NEW = "2025-11-25", "2026-07-28"
KEY = "io.modelcontextprotocol/"
HELLO = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "soak", "version": "0"}}
TASKS = {"extensions": {KEY + "tasks": {}}}


def token(name):
    return name.ljust(16, "-")


def write(who, method, params, capabilities=None):
    """The headers and the body of a request. With `capabilities` it is stateless."""
    headers = {
        "authorization": f"Bearer {token(who)}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    if capabilities is not None:
        params = {**params, "_meta": {KEY + "protocolVersion": NEW, KEY + "clientCapabilities": capabilities}}
        headers |= {"mcp-protocol-version": NEW, "mcp-method": method}
        if name := params.get("name") or params.get("taskId"):
            headers["mcp-name"] = name
    return headers, json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def main(port, prefix):
    def ask(method, params, capabilities=None, expect=b'"result"', **more):
        headers, body = write("modest", method, params, capabilities)
        time.sleep(0.002)
        started_at = time.monotonic()
        connection.request("POST", "/mcp", body, headers | more)
        response, data = connection.getresponse(), b""
        if method == "subscriptions/listen":
            while (line := response.readline()) and not data.startswith(b"data:"):
                data = line
        else:
            data = response.read()
        seconds.append(time.monotonic() - started_at)
        if expect not in data or b'"isError":true' in data:
            failures.append(f"{method} got {response.status} {data[:200]}")
        return response, data

    seconds, failures = [], []
    while not select.select([sys.stdin], [], [], 0)[0]:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
        for size in (10, 10, 10, 10, 20_000):
            ask("tools/call", {"name": prefix + "echo", "arguments": {"text": "x" * size}}, {})
        session = {"mcp-session-id": ask("initialize", HELLO)[0].getheader("mcp-session-id", "")}
        ask("tools/call", {"name": prefix + "echo", "arguments": {"text": "x"}}, **session)
        ask("tools/call", {"name": prefix + "errand", "arguments": {"text": "x"}, "task": {}}, **session)
        connection.request("DELETE", "/mcp", headers=write("modest", "", {})[0] | session)
        connection.getresponse().read()
        wanted = {"notifications": {"resourceSubscriptions": ["soak://all/modest"]}}
        ask("subscriptions/listen", wanted, {}, b"soak://all/modest")[0].close()
        connection.close()
    print(json.dumps({"seconds": seconds, "failures": failures}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
