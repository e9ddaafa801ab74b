"""Failures that users can mend. Anything else is a bug and keeps its traceback."""


class PmuscopeError(Exception):
    """An expected failure. The message is one line: the cause, then the remedy."""


class CommandError(PmuscopeError):
    """The command to be measured could not be run. `status` is what a shell would exit with."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
