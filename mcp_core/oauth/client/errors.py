"""The kinds of `AuthError` that a flow tells apart. No message holds a secret."""

from ...errors import AuthError


class CredentialStoreError(AuthError):
    """The stored credentials cannot be read or written. They were left as they are."""


class NotOAuth(AuthError):
    """The server publishes no way to get a token.

    The caller gets the server's own refusal instead of this.
    """


class Refused(AuthError):
    """The authorization server said no, and asking again would not help."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
