"""The files that the audit commands write."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Self

from stategate.errors import InputError


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


class Draft:
    """A file that takes its name only once it is whole, so that a failure spoils no older one."""

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self._path = path
        self._draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        self._encoding = encoding

    def __enter__(self) -> Self:
        if self._path.exists() and not self._path.is_file():
            raise InputError(f"{self._path} is not a plain file. Name one")
        try:
            if self._path.exists() and _is_database(self._path):
                raise InputError(f"{self._path} is a database, and was left alone. Name another")
            self.file = self._draft.open("x", encoding=self._encoding, newline="")
        except OSError as error:
            raise self._unwritable(error) from None
        return self

    def keep(self) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())
        self.file.close()
        self._draft.replace(self._path)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with suppress(OSError):
            self.file.close()
        self._draft.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"cannot write {self._path}: {error.strerror}. Choose another place")
