from tests.adapters.fixtures import anyio_backend, logged_errors, revision, server  # noqa: F401
