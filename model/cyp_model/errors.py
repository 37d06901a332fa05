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

    def __reduce__(self) -> tuple:
        """An error that cannot be unpickled breaks the pool of processes that it is raised in."""
        return type(self), (self.code, self.message, self.field)


class ModelError(CypError):
    """A stored model that must not be served."""
