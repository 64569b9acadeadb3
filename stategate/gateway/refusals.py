"""What the server says no with."""

from stategate.errors import (
    InputError,
    NoSuchRun,
    RunFailed,
    RunIsOpen,
    StategateError,
    TryLater,
    UnknownAgent,
)
from stategate.jsondata import Json


class Refused(StategateError):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def as_json(self) -> Json:
        return {"error": str(self), "code": self.code}


_MEANINGS: dict[type[StategateError], tuple[int, str]] = {
    NoSuchRun: (404, "no_such_run"),
    UnknownAgent: (404, "no_such_agent"),
    RunIsOpen: (409, "id_in_use"),
    RunFailed: (410, "run_failed"),
    TryLater: (429, "busy"),
    InputError: (409, "refused"),  # by the run: what is malformed never gets that far
    StategateError: (503, "unavailable"),
}


def refusal_for(error: StategateError) -> Refused:
    if isinstance(error, Refused):
        return error
    meaning = next(each for kind, each in _MEANINGS.items() if isinstance(error, kind))
    return Refused(*meaning, str(error))


def invalid(cause: object) -> Refused:
    return Refused(400, "invalid", str(cause))


def forbidden(cause: str) -> Refused:
    return Refused(403, "forbidden", cause)
