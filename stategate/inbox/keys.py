"""The private keys with which the inbox signs for the people who are signed in."""

import base64
from pathlib import Path

from stategate.agent.approvers import Approvers
from stategate.errors import SetupError, import_extra


def read_keys(folder: Path | None, approvers: Approvers) -> dict[str, bytes]:
    """By approver. A key is matched by its public half, so no name ever becomes a path."""
    if folder is None or not approvers.signed:
        return {}
    owners = {each.key: name for name, each in approvers.people.items()}
    keys = {}
    for path in sorted(folder.glob("*.key")):
        private, public = _pair(path)
        if public in owners:
            keys[owners[public]] = private
    if not keys:
        raise SetupError(f"{folder} has no *.key file that belongs to STATEGATE_APPROVERS")
    return keys


def _pair(path: Path) -> tuple[bytes, str]:
    pem = import_extra("cryptography.hazmat.primitives.serialization", "signing")
    try:
        private = path.read_bytes()
        public = pem.load_pem_private_key(private, password=None).public_key().public_bytes_raw()
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError, AttributeError):
        raise SetupError(f"{path} is no Ed25519 key in PEM: see `stategate keygen`") from None
    return private, base64.b64encode(public).decode()
