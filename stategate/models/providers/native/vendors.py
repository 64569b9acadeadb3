"""Each vendor's variables and packages, and which of its secrets may go to which address."""

import os
from dataclasses import dataclass, replace
from importlib.util import find_spec

from stategate.errors import SetupError, import_extra
from stategate.models.providers import Provider
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.native.azure import AzureProvider
from stategate.models.providers.native.provider import NativeProvider
from stategate.models.settings import headers_in

_EFFORTS = (None, "none", "minimal", "low", "medium", "high", "xhigh", "max")
# Without any key, an SDK would look for the machine's own credentials and send those.
_NO_KEY = "no-key-given"


@dataclass(frozen=True)
class _Vendor:
    package: str
    keys: tuple[str, ...]
    url_variable: str
    url: str = ""  # empty where it depends on the region or the account
    headers_variable: str = ""
    has_identity: bool = False  # the machine's cloud credentials can stand in for a key


_VENDORS = {
    "anthropic": _Vendor(
        "anthropic",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        "ANTHROPIC_CUSTOM_HEADERS",
    ),
    "google": _Vendor(
        "google.genai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    ),
    "google-cloud": _Vendor(
        "google.genai", ("GOOGLE_API_KEY",), "GOOGLE_VERTEX_BASE_URL", has_identity=True
    ),
    "bedrock": _Vendor(
        "boto3",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        has_identity=True,
    ),
    "azure": _Vendor("", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT"),
}


def completed(name: str, given: Endpoint) -> Endpoint:
    """With what the environment adds. Its secrets go only to the address that it has itself."""
    vendor = _VENDORS[name]
    if not given.bare_model.strip():
        raise SetupError(f"a model needs a name after {name}:")
    own_url = _variable(vendor.url_variable) or vendor.url
    if given.url and given.url.rstrip("/") != own_url.rstrip("/"):
        return replace(given, key=given.key or _NO_KEY)
    uses_project = name == "google-cloud" and _variable("GOOGLE_CLOUD_PROJECT")
    key = given.key or ("" if uses_project else _variable(*vendor.keys))
    if not (key or vendor.has_identity):
        raise SetupError(f"{given.who} has no API key. Set {' or '.join(vendor.keys)}.")
    if name == "google-cloud" and not (key or uses_project):
        raise SetupError(f"{given.who} has no project. Set GOOGLE_CLOUD_PROJECT or GOOGLE_API_KEY.")
    if not (own_url or vendor.has_identity):
        raise SetupError(f"{given.who} has no address. Set {vendor.url_variable}.")
    headers = headers_in(vendor.headers_variable) | dict(given.headers)
    return replace(given, url=own_url, key=key, headers=headers)


def provider_for(name: str, endpoint: Endpoint) -> Provider:
    if name == "azure":
        return AzureProvider(endpoint)
    if endpoint.effort not in _EFFORTS:
        raise SetupError(f"the effort of {endpoint.who} is one of {', '.join(_EFFORTS[1:])}")
    for package in ("pydantic_ai", _VENDORS[name].package):
        # Importing them takes seconds, so that waits for a thread.
        if not (find_spec(package.partition(".")[0]) and find_spec(package)):
            import_extra(package, "providers")
    return NativeProvider(name.removesuffix("-cloud"), endpoint)


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
