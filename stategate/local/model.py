"""A small real model that needs no key: SmolLM2, served by llama.cpp on the CPU."""

import os
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from stategate.errors import SetupError, import_extra
from stategate.local.cache import cache_home, fill_once, find_program
from stategate.local.process import LOOPBACK, Server, free_port

_NAME = "SmolLM2-360M-Instruct"
_REPOSITORY = f"HuggingFaceTB/{_NAME}"
_WEIGHTS = f"{_NAME.lower()}-q8_0.gguf"

# On Linux, the solver would otherwise prefer a GPU build of several gigabytes.
_LLAMA_CPP = "llama.cpp * cpu*" if sys.platform == "linux" else "llama.cpp"

_TUNING = {
    "OMP_WAIT_POLICY": "passive",  # Threads that spin starve each other on a busy machine.
    "LLAMA_ARG_CACHE_RAM": "512",  # Megabytes of cached prompts. The default is 8 GB.
}


class LocalModel(Server):
    """An OpenAI-compatible endpoint on loopback. The first start downloads it.

    The model's chat template drops `tools`, so ask for calls as JSON-schema output.
    """

    name = _NAME
    context_tokens = 8192
    _title = "llama.cpp"
    _port = 0

    @property
    def base_url(self) -> str:
        return f"http://{LOOPBACK}:{self._port}/v1"

    def _choose_ports(self) -> None:
        self._port = free_port()

    def _launch(self) -> None:
        weights = fill_once(cache_home() / _NAME, _fetch_weights) / _WEIGHTS
        command: list[str | Path] = [find_program("llama-server", _LLAMA_CPP), "--model", weights]
        command += ["--alias", self.name, "--host", LOOPBACK, "--port", str(self._port)]
        # One request at a time, so that each has the whole context.
        command += ["--ctx-size", str(self.context_tokens), "--parallel", "1"]
        # Left to sample, so small a model garbles the amounts that it copies.
        command += ["--threads", str(_threads()), "--temp", "0"]
        folder = self._running.enter_context(TemporaryDirectory(prefix="stategate-"))
        self.log = Path(folder, "llama.log")
        self._run(command, self._is_ready, env={**_TUNING, **os.environ})

    def _is_ready(self, output: str) -> bool:
        if "listening" not in output:
            return False
        try:
            with closing(HTTPConnection(LOOPBACK, self._port, timeout=5)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False


def _threads() -> int:
    """The cores that this process may use, up to the number that a model this small gains from."""
    if sys.platform == "linux":
        return min(len(os.sched_getaffinity(0)), 8)
    return min(os.cpu_count() or 1, 8)


def _fetch_weights(folder: Path) -> None:
    """Download the makers' GGUF file, or else their safetensors, and convert those."""
    for module in ("huggingface_hub", "numpy", "gguf"):
        import_extra(module, "local")
    from stategate.local.convert import SOURCE_FILES, convert

    try:
        _download(f"{_REPOSITORY}-GGUF", (_WEIGHTS,), folder)
    except SetupError:
        with TemporaryDirectory(dir=folder) as source:
            _download(_REPOSITORY, SOURCE_FILES, Path(source))
            print("Converting the weights for llama.cpp", file=sys.stderr)
            convert(Path(source), folder / _WEIGHTS)


def _download(repository: str, files: tuple[str, ...], folder: Path) -> None:
    import huggingface_hub as hub

    try:
        urls = [hub.hf_hub_url(repository, file) for file in files]
        megabytes = sum(hub.get_hf_file_metadata(url).size or 0 for url in urls) / 1e6
        print(
            f"Downloading {repository} from Hugging Face ({megabytes:.0f} MB, once) "
            f"into {cache_home() / _NAME}",
            file=sys.stderr,
        )
        for file in files:
            hub.hf_hub_download(repository, file, local_dir=folder)
    except Exception as error:  # The hub passes on the errors of whichever HTTP client it uses.
        cause = " ".join(str(error).split()).rstrip(".")
        raise SetupError(
            f"cannot fetch {repository} from Hugging Face: {cause}. Check the network, "
            "or name another model with OPENAI_BASE_URL and STATEGATE_MODEL."
        ) from error
