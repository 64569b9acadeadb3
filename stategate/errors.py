"""The errors that Stategate raises, sorted by who has to act. A verdict is never an error."""

import importlib
from types import ModuleType


class StategateError(Exception):
    """The root. Its message names the cause and the fix, and is fit to show as it is."""


class DefinitionError(StategateError):
    """A graph or an agent is faulty. The developer has to act."""


class SetupError(StategateError):
    """A setting, a server or a package is missing or wrong. The operator has to act."""


class InputError(StategateError):
    """An input, a signal or a file is refused. Its sender has to act."""


class RunFailed(StategateError):
    """A run that was awaited has no result. It committed nothing."""


class Refusal(StategateError):
    """Raised by a tool's body for an expected "no", such as an unknown id. It is not retried."""


class NoSuchRun(InputError):
    """No run has this id, or none that the asker may see."""


class RunIsOpen(InputError):
    """An open run has the id that a new one was to get."""


class UnknownAgent(InputError):
    """This worker has no agent of that name. Another may, or the next deploy."""


class TryLater(StategateError):
    """Raised by a tool's body when the other side did nothing, and may next time.

    The run waits, for at least `retry_after` seconds if that is given.
    """

    def __init__(self, message: str = "try later", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after and min(float(retry_after), 86_400)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        from stategate.installation import install_command

        raise SetupError(
            f"this needs the '{extra}' extra ({error.name} is missing). "
            f"Install it: {install_command(extra)}"
        ) from error
