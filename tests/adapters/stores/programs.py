"""Redis, nginx and replicas, as processes on loopback."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from tests import peers
from tests.ports import free_port

ROOT = Path(__file__).resolve().parents[3]
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; {temporary}
    upstream replicas {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass http://replicas; proxy_http_version 1.1; proxy_set_header Host $http_host; }}
    }}
}}
"""


def until(condition, timeout=15):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.005)
    return value


class Redis:
    """With `durable`, it persists every write. With `tls`, its port speaks only TLS."""

    def __init__(self, folder, *options, durable=False, tls=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        ports = ["--port", "0", "--tls-port"] if tls else ["--port"]
        self._command = [peers.program("redis-server"), "--bind", "127.0.0.1", *ports, str(self.port)]
        self._command += ["--dir", folder, "--save", "", *options]
        self._command += ["--appendonly", "yes", "--appendfsync", "always"] if durable else []

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        said = ""
        while "Ready to accept connections" not in said:
            line = self.process.stdout.readline()
            assert line, said
            said += line

    def kill(self):
        with self.process:
            self.process.kill()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.kill()


def command(*arguments):
    return [sys.executable, "-m", "mcp_adapters.cli", *map(str, arguments)]


@contextlib.contextmanager
def replica(log, *arguments, env=None):
    """`mcp-sansio ARGUMENTS --http 0`, with its endpoint as `url` and its standard error in `log`."""

    def announced():
        assert child.poll() is None, log.read_text()
        return [line for line in log.read_text().splitlines(True) if line.endswith("/mcp\n")]

    with (
        log.open("w") as errors,
        subprocess.Popen(command(*arguments, "--http", 0), stderr=errors, cwd=ROOT, env=env) as child,
    ):
        try:
            child.url = until(announced, 60)[0].split()[-1]
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def round_robin(folder, urls):
    """The endpoint of an nginx that gives each request to the next of these."""
    port = free_port()
    temporary = "".join(f"{k}_temp_path {k};" for k in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    servers = "".join(f"server {url.split('/')[2]};" for url in urls)
    (folder / "nginx.conf").write_text(NGINX.format(port=port, servers=servers, temporary=temporary))
    with subprocess.Popen(
        [peers.program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    ) as proxy:
        try:
            until((folder / "nginx.pid").exists)  # It is written once the port is open.
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            proxy.kill()
