import base64
import json
import subprocess
from urllib.parse import urlencode

import pytest

from tests import peers

from .hosts import response


class Provider:
    def __init__(self, url):
        self.url = url

    def token(self, client, resource, scope="read"):
        form = {"grant_type": "client_credentials", "resource": resource, "scope": scope}
        return json.loads(self.post("/token", client, form))["access_token"]

    def post(self, path, client, form):
        basic = base64.b64encode(f"{client}:{client}-secret".encode()).decode()
        headers = {"authorization": f"Basic {basic}", "content-type": "application/x-www-form-urlencoded"}
        with response("POST", self.url + path, urlencode(form), headers) as answer:
            assert answer.status == 200, answer.read()
            return answer.read()


@pytest.fixture(scope="session")
def provider():
    """npm's oidc-provider."""
    with subprocess.Popen(peers.script("token_issuer.cjs"), stdout=subprocess.PIPE, text=True) as child:
        try:
            yield Provider(next(line.strip() for line in child.stdout if line.startswith("http")))
        finally:
            child.kill()
