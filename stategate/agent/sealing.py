"""Sealing a signal for the workers, so that Temporal's history holds none of its values."""

import base64
import hashlib
from typing import Any

from stategate.errors import InputError, import_extra

_NONCE = bytes(12)  # each seal has a key of its own


def public_key(secret: bytes) -> str:
    private = _x25519().X25519PrivateKey.from_private_bytes(secret)
    return base64.b64encode(private.public_key().public_bytes_raw()).decode()


def seal(public: str, text: str) -> str:
    own = _x25519().X25519PrivateKey.generate()
    sender = own.public_key().public_bytes_raw()
    cipher = _cipher(own, base64.b64decode(public), sender)
    return base64.b64encode(sender + cipher.encrypt(_NONCE, text.encode(), None)).decode()


def unseal(secret: bytes, sealed: str) -> bytes:
    invalid = import_extra("cryptography.exceptions", "signing").InvalidTag
    try:
        data, own = base64.b64decode(sealed), _x25519().X25519PrivateKey.from_private_bytes(secret)
        return bytes(_cipher(own, data[:32], data[:32]).decrypt(_NONCE, data[32:], None))
    except (invalid, ValueError):
        raise InputError("it was not sealed for these workers") from None


def _cipher(own: Any, other: bytes, sender: bytes) -> Any:
    shared = own.exchange(_x25519().X25519PublicKey.from_public_bytes(other))
    aead = import_extra("cryptography.hazmat.primitives.ciphers.aead", "signing")
    return aead.ChaCha20Poly1305(hashlib.sha256(b"stategate-seal-1" + shared + sender).digest())


def _x25519() -> Any:
    return import_extra("cryptography.hazmat.primitives.asymmetric.x25519", "signing")
