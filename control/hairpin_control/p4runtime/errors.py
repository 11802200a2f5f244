"""gRPC's status codes, and the errors that carry them."""

import errno
from enum import IntEnum

from hairpin_daemon.connection import RefusedError
from hairpin_p4.errors import HairpinError


class Code(IntEnum):
    OK = 0
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14


_BY_ERRNO = {
    errno.EINVAL: Code.INVALID_ARGUMENT,
    errno.ENOENT: Code.NOT_FOUND,
    errno.EEXIST: Code.ALREADY_EXISTS,
    errno.EPERM: Code.PERMISSION_DENIED,
    errno.ENOSPC: Code.RESOURCE_EXHAUSTED,
    errno.E2BIG: Code.RESOURCE_EXHAUSTED,
    errno.EBUSY: Code.FAILED_PRECONDITION,
    errno.ERANGE: Code.OUT_OF_RANGE,
    errno.ESTALE: Code.UNAVAILABLE,
}


class StatusError(HairpinError):
    """Of a call, or of one of the updates or queries in it."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class BatchError(StatusError):
    """Some of a call's `count` updates or queries have failed. `errors` is by their positions."""

    def __init__(self, errors: dict[int, HairpinError], count: int) -> None:
        first = next(iter(errors.values()))
        super().__init__(Code.UNKNOWN, f"{len(errors)} of {count} failed: {first}")
        self.errors, self.count = errors, count


def invalid(message: str) -> StatusError:
    return StatusError(Code.INVALID_ARGUMENT, message)


def unimplemented(what: str) -> StatusError:
    return StatusError(Code.UNIMPLEMENTED, f"Hairpin does not support {what}")


def code_of(error: HairpinError) -> Code:
    """An error that is neither the server's nor a refusal means that the daemon is gone."""
    if isinstance(error, StatusError):
        return error.code
    if isinstance(error, RefusedError):
        return _BY_ERRNO.get(error.errno, Code.INTERNAL)
    return Code.UNAVAILABLE
