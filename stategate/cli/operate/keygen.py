"""`stategate keygen`: an approver's signing key, inbox token and entry among the approvers."""

import base64
import hashlib
import json
import os
import secrets
from pathlib import Path

import click

from stategate.cli.console import json_option, notify, print_json
from stategate.errors import InputError, SetupError, import_extra
from stategate.gate.signals import person

KEYS = Path(".stategate/keys")


@click.command()
@click.argument("name")
@click.option("--role", "roles", multiple=True, help="A role of this person. May be repeated.")
@click.option(
    "--tenant", "tenants", multiple=True, help="Only this tenant's runs. May be repeated."
)
@click.option("--reveals", is_flag=True, help="They may see sensitive values in the inbox.")
@click.option(
    "--folder",
    type=click.Path(path_type=Path),
    default=KEYS,
    show_default=True,
    help="For the key.",
)
@json_option
def command(
    name: str,
    roles: tuple[str, ...],
    tenants: tuple[str, ...],
    reveals: bool,
    folder: Path,
    as_json: bool,
) -> None:
    """Make NAME.key and a token for the inbox, and print the table for STATEGATE_APPROVERS.

    As in: stategate keygen dana --role supervisor >> approvers.toml
    """
    name = person(name)
    if not name or "/" in name or not all(text.isprintable() for text in (name, *roles, *tenants)):
        raise click.UsageError(
            "a name, a role and a tenant are printable text, and a name has no '/'"
        )
    private, public = _new_key()
    path = _save(folder / f"{name}.key", private)
    token = secrets.token_urlsafe(32)
    entry = {
        "roles": list(roles),
        **({"tenants": list(tenants)} if tenants else {}),
        **({"reveals": True} if reveals else {}),
        "key": public,
        "token_sha256": hashlib.sha256(token.encode()).hexdigest(),
    }
    table = "".join([f"[{_toml(name)}]\n", *(f"{k} = {_toml(v)}\n" for k, v in entry.items())])
    if as_json:
        print_json({"name": name, **entry, "key_file": str(path), "token": token, "toml": table})
        return
    click.echo(table)
    notify("Add this table to the file that STATEGATE_APPROVERS names, and restart the workers.")
    notify(f"The private key is {path}. Only {name} should have it.")
    notify(f"The token for the inbox is shown only now: {token}")


def _new_key() -> tuple[bytes, str]:
    ed25519 = import_extra("cryptography.hazmat.primitives.asymmetric.ed25519", "signing")
    forms = import_extra("cryptography.hazmat.primitives.serialization", "signing")
    key = ed25519.Ed25519PrivateKey.generate()
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    return private, base64.b64encode(key.public_key().public_bytes_raw()).decode()


def _save(path: Path, private: bytes) -> Path:
    if os.path.lexists(path):
        raise InputError(
            f"{path} exists, and was left alone. Remove it, or choose another --folder"
        )
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(private)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
    return path


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # for printable text and lists of it, the same
