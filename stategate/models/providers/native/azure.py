"""Azure OpenAI. It speaks the Responses API, so it needs no library."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from stategate.models.messages import Prompt
from stategate.models.providers.endpoint import Endpoint
from stategate.models.providers.openai.provider import OpenAIProvider


class AzureProvider(OpenAIProvider):
    def __init__(self, endpoint: Endpoint) -> None:
        parts = urlsplit(endpoint.url)
        root = f"{parts.path}/".partition("/openai/")[0].rstrip("/")
        # The portal shows addresses with a deployment and a dated api-version, which v1 refuses.
        query = "&".join(x for x in parts.query.split("&") if not x.startswith("api-version="))
        url = parts._replace(path=f"{root}/openai/v1", query=query).geturl()
        super().__init__(replace(endpoint, url=url), "responses")

    def request(self, prompt: Prompt, **options: Any) -> dict[str, Any]:
        return super().request(prompt, **options) | {"model": self._endpoint.bare_model}
