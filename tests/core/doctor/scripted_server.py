"""A server written by hand, with any of a set of faults. As a program, it serves stdio with those named."""

import json
import sys

OLD, NEW = "2025-11-25", "2026-07-28"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


ODD_ITEMS = {
    "no-schema": ("tools", {"name": "bare"}),
    "null-item": ("prompts", None),
    "wrong-type": ("tools", tool("typed", description=7)),
    "null-field": ("prompts", {"name": "p", "description": None}),
    "relative-uri": ("resources", {"name": "r", "uri": "notes.txt"}),
    "bad-template": ("resourceTemplates", {"name": "t", "uriTemplate": "a://{open"}),
    "spaced-name": ("tools", tool("get weather")),
    "hostile-name": ("tools", tool("\x1b[2J[bold]\u202e\n\x9b")),
    "twin": ("tools", tool("grow")),
    "bad-type": ("tools", tool("s", inputSchema={"type": "object", "properties": {"a": {"type": "text"}}})),
    "remote-ref": ("tools", tool("s", outputSchema={"type": "object", "$ref": "urn:example:elsewhere"})),
}


class ScriptedServer:
    def __init__(self, *faults):
        self.faults = set(faults)
        self.modern = "modern" in faults
        self.methods = []
        self.listen = None
        self.passes = 0
        self.lists = {
            "tools": [tool("grow"), tool("other"), tool("third")],
            "prompts": [{"name": "greet", "arguments": [{"name": "who"}]}],
            "resources": [{"name": "today", "uri": "notes://today"}],
            "resourceTemplates": [],
        }
        if "templated" in faults:
            self.lists["prompts"] = [{"name": "plain"}]
            self.lists["resourceTemplates"] = [
                {"name": "t", "uriTemplate": f"a://{end}"} for end in ("", "{b}")
            ]
        for kind, item in (ODD_ITEMS[fault] for fault in faults if fault in ODD_ITEMS):
            self.lists[kind].append(item)

    def has(self, fault):
        return fault in self.faults

    def change(self):
        """The notices that follow."""
        if not self.has("idle"):
            self.lists["tools"].append(tool(f"new{len(self.lists['tools'])}"))
        params = {"_meta": {SUBSCRIPTION: self.listen}} if self.modern else {}
        notice = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": params}
        return [notice] * (0 if self.has("silent") else 12 if self.has("storm") else 1)

    def answer(self, message):
        """Messages, and strings for lines that are none."""
        method, id = message.get("method"), message.get("id")
        self.methods.append(method)
        if id is None or self.has("mute") or self.has(f"hang {method}") or (self.has("falsy") and not id):
            return []
        if method == "subscriptions/listen" and not self.has(f"lack {method}"):
            self.listen = id
            params = {"notifications": message["params"]["notifications"], "_meta": {SUBSCRIPTION: id}}
            return [
                {"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params}
            ]
        before = ["Listening on stdio"] if self.has("noise") else []
        if method == "tools/call":
            before += self.change()
        if self.has("asks") and method == "tools/list":
            before.append({"jsonrpc": "2.0", "id": "q", "method": "roots/list"})
        if self.has("quoted") or (self.has("numbered") and type(id) is str):
            id = str(id) if self.has("quoted") else 999
        reply = {"id": id} if self.has("no-jsonrpc") else {"jsonrpc": "2.0", "id": id}
        result = None if self.has(f"lack {method}") else self.result(method, message.get("params", {}))
        if result is None or self.has(f"fail {method}"):
            code = -32601 if result is None else -32603
            error = (
                {"code": code} if self.has("wordless") and code == -32603 else {"code": code, "message": "No"}
            )
            return [*before, {**reply, "error": error}]
        if self.modern and not self.has("untyped"):
            result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public", **result}
        return [*before, {**reply, "result": result, **({"error": None} if self.has("both") else {})}]

    def result(self, method, params):
        changing = {} if self.has("static") else {"listChanged": True}
        offered = {"prompts": {}, "resources": {"subscribe": True}, "logging": {}, "completions": {}}
        offered |= {} if self.has("undeclared") else {"tools": changing}
        offered |= {"tasks": {"list": {}}} if self.has("tasks") else {}
        if method == "server/discover" and self.modern:
            return {"supportedVersions": [NEW, OLD] if self.has("boast") else [NEW], "capabilities": offered}
        if method == "initialize" and not self.modern:
            info = {"name": "scripted"} if self.has("no-version") else {"name": "scripted", "version": "1"}
            return {
                "protocolVersion": "2024-10-07" if self.has("draft") else OLD,
                "capabilities": offered,
                "serverInfo": info,
            }
        if method in LISTS:
            return self.page(LISTS[method], params.get("cursor"))
        if method == "tools/call":
            return {
                "content": [{"type": "text"}] if self.has("bad-content") else [],
                "isError": self.has("sad"),
            }
        return (
            {}
            if method in ("ping", "logging/setLevel", "resources/subscribe", "completion/complete")
            else None
        )

    def page(self, kind, cursor):
        if kind != "tools":
            return {kind: self.lists[kind]}
        if self.has("loop"):
            return {kind: [] if cursor else self.lists[kind], "nextCursor": "again"}
        if self.has("endless"):
            return {kind: [], "nextCursor": str(int(cursor or 0) + 1)}
        self.passes += cursor is None
        items = self.lists[kind][:: -1 if self.has("shuffle") and self.passes % 2 else 1]
        return {kind: items[2:]} if cursor else {kind: items[:2], "nextCursor": "rest"}


def line(message):
    return message if isinstance(message, str) else json.dumps(message)


if __name__ == "__main__":
    scripted = ScriptedServer(*sys.argv[1:])
    for request in sys.stdin:
        for message in scripted.answer(json.loads(request)):
            print(line(message), flush=True)
