"""A `Server` of this process on loopback, under each host. Middleware sets `TENANT` from a header."""

import contextlib
import contextvars

import anyio.from_thread
import fastapi
import flask
import hypercorn.trio
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from mcp_adapters.sockets import listen
from mcp_adapters.threads.network import Site
from mcp_adapters.threads.runtime import serving
from tests.adapters.oauth.server.hosts import _in_thread
from tests.adapters.threads.test_wsgi import hosted as on_waitress

OWN = ["asyncio", "trio", "threads"]
MOUNTED = ["starlette", "fastapi", "hypercorn", "flask"]
HOSTS = OWN + MOUNTED
PLAIN_ONLY = ["threads", "flask"]
TENANT = contextvars.ContextVar("tenant", default="nobody")


@contextlib.contextmanager
def as_tenant(name):
    token = TENANT.set(name) if name else None
    try:
        yield
    finally:
        if token:
            TENANT.reset(token)


def asgi_tenants(app):
    async def middleware(scope, receive, send):
        with as_tenant("headers" in scope and Headers(scope=scope).get("x-tenant")):
            await app(scope, receive, send)

    return middleware


def wsgi_tenants(app):
    def middleware(environ, start_response):
        with as_tenant(environ.get("HTTP_X_TENANT")):
            return app(environ, start_response)

    return middleware


def outer_app(host, inner, token):
    """FastAPI's middleware is of the kind that sees only HTTP requests. With `token`, it demands that."""
    app = fastapi.FastAPI() if host == "fastapi" else Starlette()
    app.mount("/tools", inner)
    if host != "fastapi":
        app.add_middleware(asgi_tenants)
        return app

    @app.middleware("http")
    async def tenants(request, call_next):
        if token and request.headers.get("authorization") != f"Bearer {token}":
            return PlainTextResponse("no", 401, {"www-authenticate": "Bearer"})
        with as_tenant(request.headers.get("x-tenant")):
            return await call_next(request)

    return app


@contextlib.contextmanager
def hosted(host, server, settings=None, token=None):
    """Gives the URL that `/mcp` follows."""
    if host in ("asyncio", "trio"):
        with anyio.from_thread.start_blocking_portal(host) as portal:
            task, url = portal.start_task(server.serve_http, 0, settings)
            try:
                yield url.removesuffix("/mcp")
            finally:
                task.cancel()
    elif host == "flask":
        app, outer = server.wsgi_app(settings), flask.Flask("site")
        outer.wsgi_app = wsgi_tenants(DispatcherMiddleware(outer.wsgi_app, {"/tools": app}))
        with on_waitress(outer) as origin, contextlib.closing(app):
            yield f"{origin}/tools"
    elif host == "threads":
        listener, origin = listen(0)
        with listener, serving(server) as runtime, Site(runtime, listener, settings):
            yield origin
    elif host == "hypercorn":
        listener, origin = listen(0)
        config = hypercorn.Config.from_mapping(bind=f"fd://{listener.detach()}", errorlog=None)
        with anyio.from_thread.start_blocking_portal("trio") as portal:
            app = outer_app(host, server.asgi_app(settings), token)
            task = portal.start_task_soon(hypercorn.trio.serve, app, config)
            try:
                yield f"{origin}/tools"
            finally:
                task.cancel()
    else:
        listener, origin = listen(0)
        app = outer_app(host, server.asgi_app(settings), token)
        web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        with listener, _in_thread(lambda: web.run([listener]), lambda: setattr(web, "should_exit", True)):
            yield f"{origin}/tools"
