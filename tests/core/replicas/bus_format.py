"""Every kind of message on the bus, in format 1. Replicas of two releases share a bus: only add to these."""

import json

SAMPLES = b"""
{"format":1,"from":"r1","kind":"gap"}
{"format":1,"from":"r1","kind":"reply","to":"r2","ticket":"t","reply":true}
{"format":1,"from":"r1","kind":"reply","to":"r2","ticket":"t","reply":202}
{"format":1,"from":"r1","kind":"changed","topics":["tools"],"uris":["note://a"]}
{"format":1,"from":"r1","kind":"items","items":[["prompts",{"name":"p"}]]}
{"format":1,"from":"r1","kind":"visibility"}
{"format":1,"from":"r1","kind":"broadcast","method":"notifications/a.b/rang","params":{}}
{"format":1,"from":"r1","kind":"broadcast","method":"notifications/a.b/rang","params":{},
 "about":["prompts",{"name":"p"}]}
{"format":1,"from":"r1","kind":"io.modelcontextprotocol/events","name":"tick"}
{"format":1,"from":"","kind":"roll-call"}
{"format":1,"from":"r1","kind":"elicited","id":"e1"}
{"format":1,"from":"r1","kind":"session","session":"golden"}
{"format":1,"from":"r1","kind":"message","session":"golden",
 "message":{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}}
{"format":1,"from":"r1","kind":"repeat","sessions":["golden"]}
{"format":1,"from":"r1","kind":"again","session":"golden","age":0.5,
 "message":{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}}
{"format":1,"from":"r1","kind":"deliver","to":"r2","session":"golden",
 "message":{"jsonrpc":"2.0","method":"notifications/elicitation/complete","params":{"elicitationId":"e1"}}}
{"format":1,"from":"r1","kind":"told","session":"golden","method":"notifications/tools/list_changed",
 "about":"","fingerprint":"0123456789abcdef0123456789abcdef"}
{"format":1,"from":"r1","kind":"listening","ask":"t","to":"r2","session":"golden"}
{"format":1,"from":"r1","kind":"legacy","ask":"t","session":"golden","size":40,
 "message":{"jsonrpc":"2.0","id":1,"method":"ping"},
 "principal":["issuer","ann","app"],"scopes":["read"],"expires_at":1800000000}
{"format":1,"from":"r1","kind":"resume","session":"golden","stream":7,"after":1,"ticket":"t"}
{"format":1,"from":"r1","kind":"piece","to":"r2","ticket":"t","data":":\\n\\n","last":false}
{"format":1,"from":"r1","kind":"leave","ticket":"t"}
{"format":1,"from":"r1","kind":"task","key":"task/anyone/golden"}
{"format":1,"from":"r1","kind":"answer","ask":"t","key":"task/anyone/golden",
 "responses":{"q":{"action":"accept"}}}
{"format":1,"from":"r1","kind":"answer","ask":"t","key":"task/anyone/golden","refusal":"no answer came"}
{"format":1,"from":"r1","kind":"round","ask":"t","to":"r2","round":"n","principal":["issuer","ann","app"],
 "request":{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a__ask"}}}
{"format":1,"from":"r1","kind":"round-message","to":"r2","round":"n",
 "message":{"jsonrpc":"2.0","id":1,"result":{"content":[]}}}
{"format":1,"from":"r1","kind":"round-awaited","ask":"t","to":"r2","round":"n"}
{"format":1,"from":"r1","kind":"round-left","to":"r2","round":"n"}
""".replace(b"\n ", b"").splitlines()[1:]

_MESSAGES = [json.loads(sample) for sample in SAMPLES]


def is_in_format_1(data):
    """It has just the fields of a sample of its kind, each null or of the same type."""
    message = json.loads(data)
    return any(
        (sample["format"], sample["kind"], sample.keys())
        == (message["format"], message["kind"], message.keys())
        and all(value is None or type(value) is type(sample[name]) for name, value in message.items())
        for sample in _MESSAGES
    )
