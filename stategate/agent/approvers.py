"""Who may answer a run: names, roles and public keys. Temporal does not say who sent a signal."""

import base64
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from stategate.errors import InputError, SetupError, import_extra
from stategate.gate.audience import Person
from stategate.gate.signals import Signed, person
from stategate.jsondata import canonical, describe

FOR_USERS = "*"  # the entry whose key signs confirmations on behalf of users


class Approver(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    roles: frozenset[str] = frozenset()
    tenants: frozenset[str] | None = None  # the only ones whose runs are theirs; by default, all
    reveals: bool = False  # whether they may see sensitive values
    key: str | None = None  # a public Ed25519 key in base64
    token_sha256: str | None = None  # of the personal token for the inbox


class Approvers:
    """With no entry, any name is taken on trust. With any key, each decision must be signed."""

    def __init__(self, people: Mapping[str, Approver] | None = None) -> None:
        self.people = {person(name): each for name, each in (people or {}).items()}
        if len(self.people) < len(people or {}):
            raise SetupError("two approvers have the same name, but for case or spacing")
        self._keys = {n: _public_key(n, each.key) for n, each in self.people.items() if each.key}

    @classmethod
    def from_env(cls) -> Self:
        path = os.environ.get("STATEGATE_APPROVERS")
        if not path:
            return cls()
        try:
            table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            people = TypeAdapter(dict[str, Approver]).validate_python(table)
        except (OSError, ValueError) as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise SetupError(f"cannot read STATEGATE_APPROVERS ({path}): {cause}") from None
        if not people:
            raise SetupError(f"STATEGATE_APPROVERS ({path}) names nobody: add a [name] table")
        return cls(people)

    @property
    def signed(self) -> bool:
        return bool(self._keys)

    def named(self, name: str) -> Person:
        """Where nobody is listed, anybody is taken on trust, also to see sensitive values."""
        known = self.people.get(name) or Approver(reveals=not self.people)
        return Person(name, known.roles, known.tenants, known.reveals)

    def sender(self, signal: Signed, run_id: str, subject: str, *, is_user: bool) -> Person:
        """`is_user` says that the signal answers a confirmation, which is no approver's job."""
        if self.people and signal.by not in self.people and not is_user:
            raise InputError(f"{signal.by} is not among the approvers")
        if not self.signed:
            return self.named(signal.by)
        signers = (signal.by, FOR_USERS) if is_user else (signal.by,)
        if not (keys := [self._keys[each] for each in signers if each in self._keys]):
            raise InputError(f"decisions have to be signed, and {signal.by} has no key")
        if not signal.signature:
            raise InputError("decisions have to be signed: use `stategate approve --key FILE`")
        invalid = import_extra("cryptography.exceptions", "signing").InvalidSignature
        for key in keys:
            with suppress(invalid, ValueError):
                key.verify(base64.b64decode(signal.signature), signed_text(signal, run_id, subject))
                return replace(self.named(signal.by), verified=True)
        raise InputError(f"the signature is not {signal.by}'s for this decision")


def signed_text(signal: Signed, run_id: str, subject: str) -> bytes:
    """`subject` is the id of the request, freeze or effect, so a signature is good only once."""
    payload = signal.model_dump(mode="json", exclude={"signature"}, exclude_defaults=True)
    return "\n".join(
        ("stategate-signal-1", run_id, signal.name, subject, canonical(payload))
    ).encode()


def sign(private_key: bytes, signal: Signed, run_id: str, subject: str) -> str:
    """A signature by a PEM key, in base64."""
    pem = import_extra("cryptography.hazmat.primitives.serialization", "signing")
    try:
        key = pem.load_pem_private_key(private_key, password=None)
        return base64.b64encode(key.sign(signed_text(signal, run_id, subject))).decode()
    except (ValueError, TypeError, AttributeError):
        raise InputError("the key is no Ed25519 key in PEM: see `stategate keygen`") from None


def _public_key(name: str, key: str) -> Any:
    ed25519 = import_extra("cryptography.hazmat.primitives.asymmetric.ed25519", "signing")
    try:
        return ed25519.Ed25519PublicKey.from_public_bytes(base64.b64decode(key, validate=True))
    except ValueError:
        raise SetupError(f"{name}'s key is no public Ed25519 key: see `stategate keygen`") from None
