"""What each `Violation` means: the check that it fails, how badly, the rule, and the remedy.

A fault breaks hosts or exposes the server. A warning is a departure that most hosts get over.
"""

from typing import Literal, NamedTuple

CHECKS = (
    *("connection", "revisions", "messages", "ids", "items", "paging", "capabilities", "notices", "call"),
    *("sessions", "streams", "buffering", "origin", "oauth"),
)
NETWORK_CHECKS = CHECKS[-5:]


class Rule(NamedTuple):
    """One rule: its check, how bad it is to break it, what it says, and how to mend a server."""

    check: str
    severity: Literal["fault", "warning"]
    text: str
    remedy: str


OTHER = Rule("messages", "warning", "The peer must follow the protocol.", "See the evidence.")

RULES = {
    "unreachable": Rule(
        "connection",
        "fault",
        "A server must answer server/discover or initialize.",
        "Check the command, the URL (it often ends in /mcp) and the credentials. If it is only slow to "
        "start, raise --timeout.",
    ),
    "connection-lost": Rule(
        "connection",
        "fault",
        "A server keeps running, and keeps its sessions, while a client uses it.",
        "Look for a crash in its log. Behind a load balancer, share the sessions or make them sticky.",
    ),
    "login-needed": Rule(
        "connection",
        "warning",
        "A protected server shows nothing but its challenge to a client with no token.",
        "Run `mcp-sansio login URL`, or pass --header, and examine it again.",
    ),
    "bad-greeting": Rule(
        "revisions",
        "fault",
        "The result of initialize has capabilities, and a serverInfo with a name and a version.",
        "Add what is missing. The official clients refuse to connect without it.",
    ),
    "false-revision": Rule(
        "revisions",
        "warning",
        "A server speaks every revision in its supportedVersions.",
        "Take the revision off the list, or serve it.",
    ),
    "refused-probe": Rule(
        "revisions",
        "warning",
        "A server that does not know server/discover answers it with the error -32601, or with status 400.",
        "Let unknown methods through to the server. Some clients give up at a 401, a 403 or a 5xx.",
    ),
    "draft-revision": Rule(
        "revisions",
        "warning",
        "A server answers initialize with a published revision.",
        "Name 2024-11-05 or a later one. The official Python client refuses the draft.",
    ),
    "noise": Rule(
        "messages",
        "fault",
        "A server must write nothing but MCP messages to stdout, or to an event stream.",
        "Send logs, banners and the output of child processes to stderr.",
    ),
    "malformed-message": Rule(
        "messages",
        "fault",
        'Every message is JSON-RPC 2.0: it has "jsonrpc": "2.0", and a method, a result or an error.',
        "Mend the envelope, and on stdio write each message on one line.",
    ),
    "content-type": Rule(
        "messages",
        "fault",
        "A response is marked as application/json, or as text/event-stream.",
        "Set Content-Type. The official clients refuse most others.",
    ),
    "missing-field": Rule(
        "messages",
        "fault",
        "In 2026-07-28 every result has a resultType, and every list has ttlMs and cacheScope.",
        "Add the field, or do not offer that revision.",
    ),
    "server-request": Rule(
        "messages",
        "fault",
        "In 2026-07-28 a server sends no requests.",
        "Ask with a result of the type input_required.",
    ),
    "malformed-result": Rule(
        "messages",
        "fault",
        "A result has the form that its method, and the tool's outputSchema, lay down.",
        "Mend the result or the schema.",
    ),
    "unknown-id": Rule(
        "ids",
        "fault",
        "A response has the same id as its request, which may be any string or integer, zero included.",
        "Copy the id as it came, and never answer a notification.",
    ),
    "quoted-id": Rule(
        "ids",
        "fault",
        "A response has the same id as its request, of the same JSON type.",
        "Keep the id as a JSON value, not as a string.",
    ),
    "ignored-id": Rule(
        "ids",
        "fault",
        "A request's id may be any string or integer, zero included.",
        "Tell a notification by the absence of an id, not by its value or type.",
    ),
    "malformed-item": Rule(
        "items",
        "fault",
        "A listed item has the fields and types of the protocol's schema.",
        "Mend the item. For one bad item, many hosts drop the whole list.",
    ),
    "duplicate-item": Rule(
        "items",
        "warning",
        "Names and URIs should be unique within a list, across its pages.",
        "Rename one of them, or mend the cursor if pages overlap.",
    ),
    "bad-skill": Rule(
        "items",
        "fault",
        "A skill's entry has its front matter, and the size and digest of every file as it is served.",
        "Make the entry from the very bytes that are served, and again after each edit.",
    ),
    "bad-events": Rule(
        "items",
        "fault",
        "An event type has its delivery and both schemas, and each mode that it lists follows SEP-3415.",
        "Mend what the evidence shows, or take the mode out of the type's delivery.",
    ),
    "bad-view": Rule(
        "items",
        "fault",
        "A tool's view is a ui:// resource of the type text/html;profile=mcp-app, with a well-formed policy.",
        "Serve the view under the URI that the tool names, with that type.",
    ),
    "bad-name": Rule(
        "items",
        "warning",
        "A tool's name should be 1 to 128 of A-Z, a-z, 0-9, '_', '-' and '.'.",
        "Rename it, and put the readable name in its title. Model APIs refuse other characters.",
    ),
    "bad-schema": Rule(
        "items",
        "fault",
        "A tool's schemas are valid JSON Schema (2020-12 unless $schema says otherwise), and complete.",
        "Mend the schema, and move what a remote $ref names into $defs.",
    ),
    "paging-loop": Rule(
        "paging",
        "fault",
        "A cursor leads to the next page, and the last page has no nextCursor.",
        "Read the request's cursor, and leave nextCursor out at the end. Some hosts loop for ever.",
    ),
    "paging-limit": Rule(
        "paging",
        "fault",
        "Paging comes to an end: the last page has no nextCursor.",
        "Leave nextCursor out when nothing is left. If the list really is this long, use larger pages.",
    ),
    "unstable-order": Rule(
        "paging",
        "warning",
        "A list that has not changed should come in the same order.",
        "Sort it. A new order spoils prompt caches, and lets paging skip items.",
    ),
    "failed-refresh": Rule(
        "capabilities",
        "fault",
        "A server that declares a capability answers its list method.",
        "Mend the method, or do not declare the capability.",
    ),
    "dead-capability": Rule(
        "capabilities",
        "fault",
        "A server answers the methods of every capability that it declares.",
        "Implement the method, or do not declare the capability.",
    ),
    "no-templates": Rule(
        "capabilities",
        "warning",
        "resources/templates/list belongs to the resources capability.",
        "Answer it with an empty list.",
    ),
    "undeclared-capability": Rule(
        "capabilities",
        "fault",
        "A server that has tools, prompts or resources must declare that capability.",
        "Declare it. Hosts do not ask for a list that is not declared.",
    ),
    "no-ping": Rule(
        "capabilities",
        "warning",
        "Up to 2025-11-25, a ping must get a prompt, empty result.",
        "Answer it. Some hosts drop a server that does not.",
    ),
    "unanswered": Rule(
        "notices",
        "fault",
        "The first message on a listen is its acknowledgement, and the listen then stays open.",
        "Send notifications/subscriptions/acknowledged at once, with the request's id as its subscriptionId.",
    ),
    "refused-listen": Rule(
        "notices",
        "fault",
        "A server that declares listChanged grants that list to subscriptions/listen.",
        "Implement subscriptions/listen, or do not declare listChanged.",
    ),
    "silent-change": Rule(
        "notices",
        "fault",
        "A server that declares listChanged sends a notice when the list changes.",
        "Send list_changed to every session and listen. If the server's log shows that it did, a proxy "
        "held it back. The host is not at fault.",
    ),
    "unannounced-list": Rule(
        "notices",
        "warning",
        "Hosts expect notices only for a list that declares listChanged.",
        "Declare listChanged and send the notice, or hosts will keep the old list.",
    ),
    "idle-notice": Rule(
        "notices",
        "warning",
        "A notice says that the list has changed.",
        "Send it only for a change, and only once the new list is being served.",
    ),
    "notice-storm": Rule(
        "notices",
        "warning",
        "One notice is enough for a burst of changes.",
        "Debounce them. Many hosts fetch the whole list for each.",
    ),
    "failed-call": Rule(
        "call",
        "fault",
        "A tool call ends in a result or an error.",
        "Look in the server's log. If the tool is only slow, have it report progress, or raise --timeout.",
    ),
    "refused-call": Rule(
        "call",
        "warning",
        "The tool that was named should succeed. The protocol allows it to fail.",
        "Check its name and its arguments.",
    ),
    "bad-session-id": Rule(
        "sessions",
        "fault",
        "A session id has only visible ASCII characters.",
        "Use a UUID, or another random token.",
    ),
    "late-session-id": Rule(
        "sessions",
        "fault",
        "A server gives its session id with the response to initialize.",
        "Send Mcp-Session-Id there. Most clients look for it nowhere else.",
    ),
    "undying-session": Rule(
        "sessions",
        "fault",
        "Once a session has ended, its id must get 404.",
        "Forget the session on DELETE, or answer DELETE with 405.",
    ),
    "session-status": Rule(
        "sessions",
        "warning",
        "The id of a session that has ended must get 404, and a request with no id should get 400.",
        "Use those statuses. Only 404 tells a host to start a new session, as after a restart.",
    ),
    "unchecked-header": Rule(
        "sessions",
        "warning",
        "An MCP-Protocol-Version that is not supported, or differs from the body's, must get 400.",
        "Check the header, and see that no proxy strips it.",
    ),
    "undelivered": Rule(
        "sessions",
        "fault",
        "A server accepts a notification with 202.",
        "Accept messages that have no id.",
    ),
    "no-stream": Rule(
        "streams",
        "warning",
        "Up to 2025-11-25, a change outside a call can be announced only on the GET stream.",
        "Serve GET with text/event-stream, or do not declare listChanged.",
    ),
    "bad-stream": Rule(
        "streams",
        "fault",
        "A GET must get either text/event-stream or 405.",
        "Route GET to the MCP endpoint too, in the server and in any proxy.",
    ),
    "stream-lost": Rule(
        "streams",
        "warning",
        "A stream of notices should stay open. Many hosts do not open it again.",
        "Send a comment line every few seconds, and raise the proxy's read timeout.",
    ),
    "buffered-stream": Rule(
        "buffering",
        "fault",
        "An event stream reaches the client as it is written.",
        "Flush the head and each event, send X-Accel-Buffering: no, and turn off buffering and compression "
        "in the proxy. To learn which of the two holds it back, examine the server without the proxy.",
    ),
    "open-origin": Rule(
        "origin",
        "fault",
        "A server must check Origin, and refuse a foreign one with 403.",
        "Allow only the origins that you know. As it is, a web page can reach this local server.",
    ),
    "any-origin": Rule(
        "origin",
        "warning",
        "A server must check Origin, and refuse a foreign one with 403.",
        "Allow only the origins that you know, unless every web page is meant to use it.",
    ),
    "open-transport": Rule(
        "oauth",
        "fault",
        "A server that wants a token wants one over every transport.",
        "Check the token there too, or turn that transport off. Much ASGI middleware sees only HTTP "
        "requests, so WebSocket goes round it, and a proxy may guard only one path.",
    ),
    "no-challenge": Rule(
        "oauth",
        "warning",
        'A request with no token gets 401, with WWW-Authenticate: Bearer resource_metadata="URL".',
        "Send that status and header, and see that no proxy renames it.",
    ),
    "no-oauth": Rule(
        "oauth",
        "warning",
        "A protected server should publish OAuth metadata (RFC 9728).",
        "Publish it, unless every user is meant to set a header by hand.",
    ),
    "bad-oauth": Rule(
        "oauth",
        "fault",
        "The challenge leads to metadata for this URL, and on to an authorization server with PKCE (S256).",
        "Mend the metadata. Behind a proxy, it must name the public URL.",
    ),
}
