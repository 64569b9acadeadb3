"""Gemini, by its own API or Google Cloud's."""

import json
import os
import re
from typing import Any

from google.genai import Client
from google.genai.types import HttpOptions
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.google_cloud import GoogleCloudProvider

from stategate.errors import SetupError
from stategate.models.messages import Prompt
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.native.direct import Direct
from stategate.models.providers.native.exchange import Exchange
from stategate.models.providers.native.relay import PLACEHOLDER, relayed_client

# The budget's bound on the reply rests on these, which are nested.
_OUR_FIELDS = re.compile(r'"(max_?output_?tokens|candidate_?count|system_?instruction)":', re.I)
_IDENTITY = ("authorization", "x-goog-user-project")


class Vendor(Direct):
    def __init__(self, endpoint: Endpoint) -> None:
        if taken := _OUR_FIELDS.search(json.dumps(dict(endpoint.body))):
            raise SetupError(f"Stategate sets {taken[1]!r} itself: take it out of the model's body")
        is_cloud = endpoint.model.startswith("google-cloud:")
        versioned = re.fullmatch(r"(.*?)(?:/(v1(?:alpha|beta)?1?))?/?(?:\?.*)?", endpoint.url)
        url, version = versioned.groups() if versioned else (endpoint.url, None)
        options = HttpOptions(
            base_url=url or None,
            api_version=version or (None if is_cloud else "v1beta"),
            extra_body=dict(endpoint.body) or None,
            httpx_async_client=relayed_client(
                "x-goog-api-key", *(() if endpoint.key else _IDENTITY)
            ),
        )
        if endpoint.key:
            client = Client(vertexai=is_cloud, api_key=PLACEHOLDER, http_options=options)
        else:
            project = os.environ["GOOGLE_CLOUD_PROJECT"]
            location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
            client = Client(vertexai=True, project=project, location=location, http_options=options)
        provider = GoogleCloudProvider(client=client) if is_cloud else GoogleProvider(client=client)
        super().__init__(endpoint, GoogleModel(endpoint.bare_model, provider=provider))

    def settings(self, prompt: Prompt) -> dict[str, Any]:
        seed = {} if prompt.seed is None else {"seed": prompt.seed % 2**31}
        return super().settings(prompt) | seed

    def arguments(self, exchange: Exchange, calls: list[ToolCallPart]) -> list[Any]:
        return [
            part["functionCall"].get("args")
            for document in exchange.documents()
            for candidate in (document.get("candidates") or ())[:1]
            for part in (candidate.get("content") or {}).get("parts") or ()
            if part.get("functionCall")
        ]
