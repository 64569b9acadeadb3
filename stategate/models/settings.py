"""A model's settings, from the environment."""

import json
import os
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from stategate.errors import SetupError
from stategate.models.prices import FREE, Price

_DEFAULT = {
    "MODEL": "STATEGATE_MODEL",
    "BASE_URL": "OPENAI_BASE_URL",
    "API_KEY": "OPENAI_API_KEY",
    "API": "STATEGATE_MODEL_API",
    "PRICE": "STATEGATE_MODEL_PRICE",
    "PER_SECOND": "STATEGATE_MODEL_PER_SECOND",
    "EFFORT": "STATEGATE_MODEL_EFFORT",
    "HEADERS": "STATEGATE_MODEL_HEADERS",
    "BODY": "STATEGATE_MODEL_BODY",
}
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_VENDORS = ("anthropic", "google", "google-cloud", "bedrock", "azure")


def vendor_of(name: str) -> str | None:
    """Of a name that asks for a native provider. Ollama's names have a colon too."""
    vendor, colon, _ = name.partition(":")
    return vendor if colon and vendor in _VENDORS else None


def variables(endpoint: str | None) -> dict[str, str]:
    """The variable that holds each setting of an endpoint."""
    if endpoint is None:
        return _DEFAULT
    if not re.fullmatch(r"[A-Za-z0-9_-]+", endpoint):
        raise SetupError(f"an endpoint's name holds letters, digits, _ and -, unlike {endpoint!r}")
    prefix = f"STATEGATE_ENDPOINT_{endpoint.upper().replace('-', '_')}_"
    return {setting: prefix + setting for setting in _DEFAULT}


def is_any_model_set() -> bool:
    ours = ("STATEGATE_MODEL", "STATEGATE_ENDPOINT_")
    return any(name.startswith(ours) and value.strip() for name, value in os.environ.items())


def read_settings(endpoint: str | None) -> dict[str, Any]:
    """The arguments of `Model`. A blank variable counts as unset."""
    names = variables(endpoint)
    given = {key: os.environ.get(name, "").strip() for key, name in names.items()}
    missing = [] if given["MODEL"] else [f"{names['MODEL']} (the model's name)"]
    is_native, headers = bool(vendor_of(given["MODEL"])), {}
    if endpoint is None and is_native:  # What is meant for OpenAI goes nowhere else.
        given |= {"BASE_URL": "", "API_KEY": ""}
    elif endpoint is None:
        headers = openai_headers()
    if not (is_native or given["BASE_URL"] or given["API_KEY"]):
        missing.append(f"{names['API_KEY']} (for OpenAI) or {names['BASE_URL']} (for any other)")
    if missing:
        what = "no model is set" if endpoint is None else f"the endpoint {endpoint!r} is not set"
        raise SetupError(f"{what}. Set {', and '.join(missing)}.")
    api = given["API"].lower()
    if api not in ("", "responses", "chat", "schema", "native"):
        raise SetupError(f"{names['API']} is {api!r}. Set it to responses, chat or schema.")
    return {
        "name": given["MODEL"],
        "base_url": given["BASE_URL"] or None,
        "api_key": given["API_KEY"] or None,
        "api": api or None,
        "price": _price(names["PRICE"], given["PRICE"]) if given["PRICE"] else None,
        "per_second": _rate(names["PER_SECOND"], given["PER_SECOND"]),
        "effort": given["EFFORT"].lower() or None,
        "headers": headers | headers_in(names["HEADERS"]),
        "body": _body(names["BODY"], given["BODY"] or "{}"),
    }


def openai_headers() -> dict[str, str]:
    """From the variables that OpenAI's own tools read."""
    ids = {name: os.environ.get(each, "").strip() for name, each in _OPENAI_HEADERS.items()}
    return {name: value for name, value in ids.items() if value} | headers_in(
        "OPENAI_CUSTOM_HEADERS"
    )


def headers_in(variable: str) -> dict[str, str]:
    lines = filter(str.strip, os.environ.get(variable, "").splitlines())
    found = [re.fullmatch(r"([\w.-]+)\s*:\s*([ -~]*)", x.strip(), re.ASCII) for x in lines]
    if not all(found):
        raise SetupError(f"{variable} has to hold one `Name: value` on each line, in ASCII.")
    return {each[1]: each[2] for each in found if each}


def _body(variable: str, text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(text), dict):
            return body
    raise SetupError(f'{variable} has to be a JSON object, such as {{"temperature": 0}}.')


def _price(variable: str, text: str) -> Price:
    if re.fullmatch(r"0(\.0+)?", text):
        return FREE
    parts = [part.strip() for part in text.split(",")]
    if len(parts) not in (2, 3, 4) or not all(map(_is_number, parts)):
        raise SetupError(
            f"{variable} is {text!r}. Set it to 0, or to input,output[,cached[,cache write]] "
            "per million tokens, such as 2.50,10.00."
        )
    try:
        return Price(*map(Decimal, parts))
    except SetupError as error:
        raise SetupError(f"{variable}: {error}") from None


def _rate(variable: str, text: str) -> float | None:
    if text and not (_is_number(text) and float(text) > 0):
        raise SetupError(f"{variable} is {text!r}. Set it to a number above 0, such as 5 or 0.5.")
    return float(text) if text else None


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]*\.?[0-9]+", text))
