"""An image or a PDF as a value. Its JSON is a small reference, and never holds the bytes."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from stategate.attachments.formats import MAX_ORIGINAL_BYTES, MAX_PDF_BYTES, Type, Unfit, fitted
from stategate.jsondata import Record
from stategate.text import storable

# Of one input, message or result, and of one request to a model.
MAX_FILES, MAX_BYTES = 5, 14_000_000
_LONGEST_NAME = 200
_SECRET = re.compile(r"([0-9a-f]{32})?")


class Attachment(Record):
    """An image or a PDF."""

    # The fields go into the journal, which cannot be edited. They follow from the content alone,
    # so that a repeated start or read gives the same value.
    id: str = Field(pattern=r"^[0-9a-f]{64}$")
    type: Type
    size: int = Field(gt=0, le=MAX_PDF_BYTES)
    tokens: int = Field(gt=0, le=10**6)
    _data: bytes | None = PrivateAttr(default=None)
    _name: str | None = PrivateAttr(default=None)
    _upload: str = PrivateAttr(default="")

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "") -> Self:
        try:
            data, kind, tokens = fitted(bytes(data))
        except Unfit as error:
            raise _unfit(f"the file is refused: {error}", name) from None
        made = cls(id=hashlib.sha256(data).hexdigest(), type=kind, size=len(data), tokens=tokens)
        made._data, made._name = data, storable(name)[-_LONGEST_NAME:]
        return made

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with open(os.path.expanduser(path), "rb") as file:
                data = file.read(MAX_ORIGINAL_BYTES + 1)
        except OSError as error:
            raise _unfit(f"the file cannot be opened: {error.strerror}", str(path)) from None
        return cls.from_bytes(data, Path(path).name)

    @property
    def content(self) -> bytes | None:
        """None for one that was read from JSON."""
        return self._data

    @property
    def name(self) -> str | None:
        """None for one that was read from JSON: it is stored, and erased, with the bytes."""
        return self._name

    @property
    def upload(self) -> str:
        """The secret by which a client's reference claims the stored bytes."""
        return self._upload

    @property
    def reference(self) -> "Attachment":
        """The same without its bytes, to be kept in memory."""
        return Attachment(**self.model_dump())

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict):
            return handler(given)
        # Some stored journals have names.
        made = handler({k: v for k, v in given.items() if k not in ("upload", "name")})
        if not (isinstance(secret := given.get("upload", ""), str) and _SECRET.fullmatch(secret)):
            raise ValueError("its `upload` is not as `stategate attach` printed it")
        made._upload = secret
        return made

    @model_serializer(mode="wrap")
    def _write(self, handler: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        if not isinstance(info.context, Sending):
            return handler(self)
        secret = info.context.secret if self._data else self._upload
        return handler(self) | ({"upload": secret} if secret else {})


@dataclass(frozen=True)
class Sending:
    """The context of a dump that is on its way to a run. No other has the uploads' secrets."""

    secret: str = ""  # for the attachments that have their bytes


def as_sent(value: Any, secret: str = "") -> Any:
    """The JSON of an input or a message, with the secrets of its uploads."""
    if isinstance(value, BaseModel):
        sending = Sending(secret)
        return value.model_dump(mode="json", by_alias=False, round_trip=True, context=sending)
    if isinstance(value, dict):
        return {name: as_sent(each, secret) for name, each in value.items()}
    return [as_sent(each, secret) for each in value] if isinstance(value, list | tuple) else value


def _unfit(why: str, name: str) -> Unfit:
    """The name is only a note for the traceback, since a read's refusal goes into the journal."""
    error = Unfit(why)
    if name:
        error.add_note(f"The file is {name!r}.")
    return error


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
    elif is_dataclass(value):
        yield from attachments_in([getattr(value, each.name, None) for each in fields(value)])


def fit_together(files: Sequence[Attachment]) -> bool:
    return len(files) <= MAX_FILES and sum(each.size for each in files) <= MAX_BYTES


def carried_by(value: object) -> tuple[Attachment, ...]:
    """The attachments of one input, message or result."""
    if not fit_together(files := tuple(attachments_in(value))):
        raise Unfit(f"attach at most {MAX_FILES} files at once, of {MAX_BYTES / 1e6:g} MB in all")
    return files
