"""What a server's subprocess inherits from us: enough to run and to reach the network, and no secret."""

import logging
import os
import sys
from collections.abc import Iterable

if sys.platform == "win32":
    _BASICS = (
        *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT", "PROGRAMFILES"),
        *("PROCESSOR_ARCHITECTURE", "PROGRAMDATA", "PROGRAMFILES(X86)", "PROGRAMW6432", "SYSTEMDRIVE"),
        *("SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR"),
    )
else:
    _BASICS = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")

_TRUST = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA", "NPM_CONFIG_CAFILE", "DENO_CERT", "DENO_TLS_CA_STORE"),
    *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
)
"""These add authorities. None that switches verification off is passed on."""
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY")

log = logging.getLogger("mcp_adapters")


def minimal_environment(given: Iterable[str]) -> dict[str, str]:
    """`given` are the user's own names. Each replaces ours in both letter cases, since programs read both."""
    inherited = {name: os.environ[name] for name in _BASICS if name in os.environ}
    wanted = {*_TRUST, *_PROXIES} - {name.upper() for name in given}
    for name, value in os.environ.items():
        # Under CGI, a request's Proxy header arrives as HTTP_PROXY.
        if name.upper() not in wanted or (name == "HTTP_PROXY" and "REQUEST_METHOD" in os.environ):
            continue
        if name.upper() in _PROXIES and "@" in value:
            log.warning(
                "%s holds credentials, so a server does not inherit it; pass it in env to share it", name
            )
        else:
            inherited[name] = value
    return inherited
