"""What can go wrong, by what the harness does about it."""


class UsageError(Exception):
    """A wrong call or bad input. Ends the command with status 2."""


class StackError(Exception):
    """Takes a stack out of one workload's comparison. The other stacks go on."""

    status = "failed"

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class MismatchError(StackError):
    status = "mismatch"


class UnavailableError(StackError):
    status = "unavailable"
