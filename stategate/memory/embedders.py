"""Models that turn text into vectors, and the setting that chooses one."""

import logging
import os
import threading
import time
from collections.abc import Sequence
from importlib import util
from pathlib import Path
from typing import Any, Protocol

from stategate import daemons
from stategate.chunking import chunked
from stategate.errors import SetupError, import_extra
from stategate.models.providers.endpoint import OPENAI, Endpoint
from stategate.models.settings import openai_headers
from stategate.text import clip

_HUB_MODEL = "Xenova/all-MiniLM-L6-v2"
_FILES = ("onnx/model.onnx", "tokenizer.json")
_LOCAL_NEEDS = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")

_log = logging.getLogger(__name__)


class Embedder(Protocol):
    """Vectors can be compared only if they were made under the same name."""

    name: str

    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class LocalEmbedder:
    """all-MiniLM-L6-v2 as ONNX, from the model hub or a folder. It is loaded on first use."""

    def __init__(self, folder: Path | None = None) -> None:
        self.name = f"local:{folder.resolve().name if folder else 'all-MiniLM-L6-v2'}"
        self._folder = folder
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        with self._lock:
            session, tokenizer = self._loaded = self._loaded or self._load()
        numpy = import_extra("numpy", "embeddings")
        vectors = []
        # One at a time: no padding to pay for, and a vector never depends on its batch.
        for text in texts:
            tokens = tokenizer.encode(text[:4000], padding=None, truncation=None).ids
            ids = numpy.array([[*tokens[:-1][:255], tokens[-1]]], dtype="int64")
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors.append(session.run(None, inputs)[0][0].mean(axis=0).tolist())
        return vectors

    def _load(self) -> tuple[Any, Any]:
        onnxruntime = import_extra("onnxruntime", "embeddings")
        tokenizers = import_extra("tokenizers", "embeddings")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The worker has other things to do.
        try:
            model, vocabulary = map(self._path, _FILES)
            tokenizer = tokenizers.Tokenizer.from_file(vocabulary).compile()
            return onnxruntime.InferenceSession(model, options), tokenizer
        except Exception as error:  # None of the three libraries has a common root.
            raise SetupError(
                f"cannot load the embedding model {self._folder or _HUB_MODEL}: {error}. Set "
                f"STATEGATE_EMBEDDINGS to local:FOLDER (holding {' and '.join(_FILES)}) or to none."
            ) from error

    def _path(self, file: str) -> str:
        if self._folder:
            return str(self._folder / file)
        hub = import_extra("huggingface_hub", "embeddings")
        cached = hub.try_to_load_from_cache(_HUB_MODEL, file)
        return cached if isinstance(cached, str) else str(hub.hf_hub_download(_HUB_MODEL, file))


class EndpointEmbedder:
    """A model behind an OpenAI-compatible `/embeddings`; by default at OPENAI_BASE_URL."""

    def __init__(self, model: str, base_url: str | None = None, api_key: str | None = None) -> None:
        import httpx2

        self.name = f"endpoint:{model}"
        headers, default = {}, os.environ.get("OPENAI_BASE_URL")
        if not base_url or base_url == (default or OPENAI):  # Its secrets go to no other.
            base_url, headers = default, openai_headers()
            api_key = api_key or os.environ.get("OPENAI_API_KEY")
        if not (base_url or api_key):
            raise SetupError("embeddings from an endpoint need OPENAI_BASE_URL or OPENAI_API_KEY.")
        url, key = (base_url or OPENAI).strip(), (api_key or "").strip()
        self._endpoint = Endpoint(model, url, key, headers)
        self._client = httpx2.Client(
            headers=self._endpoint.bearer_headers, timeout=60, trust_env=not self._endpoint.is_local
        )

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [vector for chunk in chunked(texts, 64) for vector in self._request(chunk)]

    def _request(self, texts: Sequence[str]) -> list[list[float]]:
        import httpx2

        endpoint, given = self._endpoint, [text[:6000] for text in texts]
        body = {"model": endpoint.model, "input": given, "encoding_format": "float"}
        try:
            reply = self._client.post(endpoint.url_of("/embeddings"), json=body)
            cause = f"HTTP {reply.status_code}, {reply.text[:2000]!r}"
            by_index = {row.get("index", 0): row["embedding"] for row in reply.json()["data"]}
            return [[float(x) for x in by_index[index]] for index in range(len(texts))]
        except httpx2.RequestError as error:
            cause = repr(error)
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise SetupError(
            f"{endpoint.who} gave no embeddings: {clip(endpoint.without_secrets(cause), 300)}. "
            "Check OPENAI_BASE_URL, OPENAI_API_KEY and STATEGATE_EMBEDDINGS."
        )


class NoEmbeddings(Exception):
    """The store is to go on with keywords alone."""


class BestEffort:
    """For a worker: a model that fails, or is still being fetched, is left alone for a while."""

    def __init__(self, embedder: Embedder, *, patience: float = 20, rest: float = 60) -> None:
        self.name = embedder.name
        self._embedder, self._patience, self._rest = embedder, patience, rest
        self._rests_until = 0.0

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if time.monotonic() < self._rests_until:
            raise NoEmbeddings
        # On a daemon, so that a download outlasts our patience and yet holds up no shutdown.
        vectors = daemons.submit(lambda: self._embedder.embed(texts))
        try:
            return vectors.result(self._patience)
        except (SetupError, TimeoutError) as error:
            self._rests_until = time.monotonic() + self._rest
            _log.warning(
                "memory goes on with keywords alone (later, run: stategate memory reembed): %s",
                str(error) or f"{self.name} gave no answer in {self._patience:g} s",
            )
            raise NoEmbeddings from error


def embedder_from_env() -> Embedder | None:
    """What STATEGATE_EMBEDDINGS names. Unset, it is the local model if its extra is installed."""
    installed = all(util.find_spec(module) for module in _LOCAL_NEEDS)
    setting = os.environ.get("STATEGATE_EMBEDDINGS") or ("local" if installed else "none")
    match setting.split(":", 1):
        case ["none"]:
            return None
        case ["local"]:
            return LocalEmbedder()
        case ["local", folder] if folder:
            return LocalEmbedder(Path(folder))
        case ["endpoint", model] if model:
            return EndpointEmbedder(model)
    raise SetupError(
        f"STATEGATE_EMBEDDINGS is {setting!r}. Use none, local, local:FOLDER or endpoint:MODEL."
    )
