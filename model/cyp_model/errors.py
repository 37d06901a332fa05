"""Errors that a user can mend. Each message is one line: the cause, then the remedy."""


class CypError(Exception):
    exit_code = 1


class RequestError(CypError, ValueError):
    """A request that cannot be scored. `field` is the path to the offending value."""

    def __init__(self, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.field = field


class ModelError(CypError):
    """A stored model that must not be served."""
