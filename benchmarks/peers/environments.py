"""Each peer's own Python environment, built once from its pinned requirements."""

import hashlib
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.peers import contenders
from stategate.local.cache import cache_home, fill_once

ROOT = Path(__file__).parents[2]
_PYTHON = Path("bin", "python")


def python_for(name: str) -> Path:
    """The interpreter that runs the contender. Raises `CalledProcessError` if installing fails."""
    requirements = contenders.requirements(name)
    if not requirements.exists():
        return Path(sys.executable)
    return python_with(requirements, name)


def python_with(requirements: Path, name: str) -> Path:
    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:12]
    folder = cache_home() / "peers" / f"{name}-{digest}"
    return fill_once(folder, partial(_install, requirements)) / _PYTHON


def _install(requirements: Path, folder: Path) -> None:
    print(f"Installing {requirements.name} in {folder}", file=sys.stderr)
    python = folder / _PYTHON
    create: list[str | Path]
    install: list[str | Path]
    if uv := shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools" / "bin"):
        create = [uv, "venv", "--quiet", "--python", sys.executable]
        install = [uv, "pip", "install", "--python", python]
    else:
        create = [sys.executable, "-m", "venv"]
        install = [python, "-m", "pip", "install"]
    subprocess.run([*create, folder], stdout=2, check=True)
    subprocess.run([*install, "--quiet", "-r", requirements], stdout=2, check=True)
