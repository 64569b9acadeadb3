"""Real `stategate serve` processes for the benchmarks, each on a loopback port of its own."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from stategate.local.process import tethered

ROOT = Path(__file__).parents[1]
_COMMAND = [sys.executable, "-c", "from stategate.cli import main; main()"]


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """No setting that is meant for a real system may reach a benchmark's processes."""
    foreign = ("STATEGATE_", "TEMPORAL_", "OPENAI_")
    own = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return own | {"PYTHONPATH": str(ROOT), "no_proxy": "*", **settings}


class ServerProcess:
    """It serves the `AGENTS` of a module."""

    def __init__(self, folder: Path, module: str, settings: Mapping[str, str]) -> None:
        folder.mkdir()
        (folder / "worker.py").write_text(f"from {module} import AGENTS as agents\n")
        self.log, self._said = folder / "server.log", folder / "address.json"
        self._folder, self._env, self._running = folder, environment(settings), ExitStack()
        self._start()

    def address(self) -> str | None:
        """None while it starts. One that has died is started again."""
        if self._process.poll() is not None:
            self.kill_and_start()
        found = re.search(r'"listening": "(.+)"', self._said.read_text())
        return found[1] if found else None

    def kill_and_start(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        """By SIGKILL."""
        self._running.close()

    def _start(self) -> None:
        command = [*_COMMAND, "serve", "--port=0", "--json"]
        with self._said.open("wb") as said, self.log.open("ab") as log:
            self._process = self._running.enter_context(
                tethered(command, cwd=self._folder, env=self._env, stdout=said, stderr=log)
            )
