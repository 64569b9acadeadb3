"""An image or a PDF as a value. Its JSON is a small reference, and never holds the bytes."""

import hashlib
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, PrivateAttr

from stategate.attachments.formats import MAX_PDF_BYTES, Type, Unfit, examine
from stategate.jsondata import Record
from stategate.text import storable

# Of one input, message or result, and of one request to a model.
MAX_FILES, MAX_BYTES = 5, 14_000_000
_LONGEST_NAME = 200


class Attachment(Record):
    """An image or a PDF."""

    # The content's hash, so that a repeated start or read gives the same value.
    id: str = Field(pattern=r"^[0-9a-f]{64}$")
    type: Type
    size: int = Field(gt=0, le=MAX_PDF_BYTES)
    tokens: int = Field(gt=0, le=10**6)
    name: str = Field(default="", max_length=_LONGEST_NAME)
    _data: bytes | None = PrivateAttr(default=None)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "") -> Self:
        data, name = bytes(data), storable(name)[-_LONGEST_NAME:]
        try:
            kind, tokens = examine(data)
        except Unfit as error:
            raise Unfit(f"{repr(name) if name else 'the file'} is refused: {error}") from None
        digest = hashlib.sha256(data).hexdigest()
        made = cls(id=digest, type=kind, size=len(data), tokens=tokens, name=name)
        made._data = data
        return made

    @classmethod
    def from_path(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).expanduser().open("rb") as file:
                data = file.read(MAX_PDF_BYTES + 1)
        except OSError as error:
            raise Unfit(f"cannot open {path}: {error.strerror}") from None
        return cls.from_bytes(data, Path(path).name)

    @property
    def content(self) -> bytes | None:
        """None for one that was read from JSON."""
        return self._data

    @property
    def reference(self) -> "Attachment":
        """The same without its bytes, to be kept in memory."""
        return Attachment(**self.model_dump())


def attachments_in(value: object) -> Iterator[Attachment]:
    """By their class, so that JSON from outside cannot pass for one."""
    if isinstance(value, Attachment):
        yield value
    elif isinstance(value, BaseModel | dict):
        for each in (vars(value) if isinstance(value, BaseModel) else value).values():
            yield from attachments_in(each)
    elif isinstance(value, list | tuple | set | frozenset):
        for each in value:
            yield from attachments_in(each)


def fit_together(files: Sequence[Attachment]) -> bool:
    return len(files) <= MAX_FILES and sum(each.size for each in files) <= MAX_BYTES


def carried_by(value: object) -> tuple[Attachment, ...]:
    """The attachments of one input, message or result."""
    if not fit_together(files := tuple(attachments_in(value))):
        raise Unfit(f"attach at most {MAX_FILES} files at once, of {MAX_BYTES / 1e6:g} MB in all")
    return files
