"""A strict authorization server with no I/O. Its codes and refresh tokens work once."""

import base64
import hashlib
import itertools
import json
from urllib.parse import parse_qsl, urlencode, urlsplit


def reply(status, value, **headers):
    return (
        status,
        {name.replace("_", "-"): text for name, text in headers.items()},
        json.dumps(value).encode(),
    )


class Issuer:
    def __init__(self, origin):
        self.origin = origin
        self.metadata = {
            "issuer": origin,
            "authorization_endpoint": f"{origin}/oauth/authorize",
            "token_endpoint": f"{origin}/oauth/token",
            "registration_endpoint": f"{origin}/oauth/register",
            "revocation_endpoint": f"{origin}/oauth/revoke",
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        }
        self.lifetime = 3600
        self.keeps_scopes = False
        self.extra = {}
        """More fields for a token response."""
        self.answers = []
        """What to say to the next token requests, in place of the truth."""
        self.registrations, self.logins, self.forms, self.headers, self.revoked = [], [], [], [], []
        self.codes, self.access, self.refresh = {}, {}, {}
        self._serial = itertools.count(1)

    @property
    def grants(self):
        return [form["grant_type"] for form in self.forms]

    def approve(self, url):
        """The user logs in. This is the address that they are sent back to."""
        asked = dict(parse_qsl(urlsplit(url).query))
        self.logins.append(asked)
        self.codes[code := f"code-{next(self._serial)}"] = asked
        query = {"code": code, "state": asked["state"], "iss": self.metadata["issuer"]}
        return f"{asked['redirect_uri']}?{urlencode(query)}"

    def handle(self, target, headers, body):
        match urlsplit(target).path:
            case "/.well-known/oauth-authorization-server":
                return reply(200, self.metadata)
            case "/oauth/authorize":
                return reply(302, {}, location=self.approve(target))
            case "/oauth/register":
                self.registrations.append(json.loads(body))
                kept = {"scope": self.registrations[-1].get("scope")} if self.keeps_scopes else {}
                return reply(201, {"client_id": f"client-{len(self.registrations)}", **kept})
            case "/oauth/revoke":
                self.revoked.append(dict(parse_qsl(body.decode()))["token"])
                return 200, {}, b""
            case "/oauth/token":
                self.forms.append(form := dict(parse_qsl(body.decode())))
                self.headers.append(headers)
                return self.answers.pop(0) if self.answers else self._token(form)
        return reply(404, {})

    def _token(self, form):
        asked = form
        if form["grant_type"] == "refresh_token":
            asked = self.refresh.pop(form["refresh_token"], None)
        elif form["grant_type"] == "authorization_code":
            asked = self.codes.pop(form["code"], None)
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            if asked and (asked["code_challenge"], asked["redirect_uri"]) != (
                proof.decode().rstrip("="),
                form["redirect_uri"],
            ):
                asked = None
        if asked is None or asked.get("resource") != form.get("resource"):
            return reply(400, {"error": "invalid_grant"})
        number = next(self._serial)
        answer = {"access_token": f"access-{number}", "token_type": "bearer", "expires_in": self.lifetime}
        self.access[answer["access_token"]] = asked.get("scope", "").split()
        if asked is not form:
            answer["refresh_token"] = f"refresh-{number}"
            self.refresh[answer["refresh_token"]] = asked
        return reply(200, answer | self.extra)
