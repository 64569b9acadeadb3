"""The project as it was at a git revision, imported beside the one in the working tree."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from stategate.agent.agent import Agent
from stategate.cli.project import load_agents
from stategate.errors import InputError, SetupError, StategateError


class Revision:
    """A copy of the whole repository, since a project may import from beside its folder."""

    def __init__(self, ref: str, scratch: Path, environment: dict[str, str]) -> None:
        self.ref, self._environment = ref, environment
        if (root := _git("rev-parse", "--show-toplevel")).returncode:
            raise SetupError(
                f"{Path.cwd()} is in no git repository that can be read, so there is no earlier "
                f"version to compare with: {root.stderr.strip()}"
            )
        self.root, self.copy = Path(root.stdout.removesuffix("\n")).resolve(), scratch / "tree"
        found = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        if found.returncode:
            raise InputError(
                f"git knows no commit {ref!r}. Name a branch, a tag or a commit, as in --against "
                "origin/main; a shallow clone may have to fetch it first"
            )
        self.commit = found.stdout.strip()
        self.folder = self.copy / Path.cwd().resolve().relative_to(self.root)
        index = {"GIT_INDEX_FILE": str(scratch / "index")}  # the repository's own stays as it is
        checkout = ("checkout-index", "--all", f"--prefix={self.copy}/")
        for step in (("read-tree", self.commit), checkout):
            if (done := _git("-C", str(self.root), *step, **index)).returncode:
                raise SetupError(f"git cannot read {ref}: {done.stderr.strip()}")
        self.is_current = not _git("-C", str(self.root), "diff", "--quiet", self.commit).returncode
        self._modules: dict[str, ModuleType] = {}
        self._seen: dict[str, tuple[ModuleType, bool]] = {}
        self._is_active = False

    def agents(self) -> dict[str, Agent]:
        if not (self.folder / "worker.py").is_file():
            return {}
        with self.active():
            invalidate_caches()
            try:
                agents = load_agents()
            except StategateError as error:
                cause = str(error).partition("\nFor the traceback")[0]
                raise SetupError(f"the project at {self.ref} does not load: {cause}") from None
        for name, module in self._modules.items():
            if _is_in(module, self.root) and not _is_in(module, self.copy):
                raise SetupError(
                    f"the project at {self.ref} imports {name} from the working tree, so a change "
                    "there would go unseen. Put its folder on PYTHONPATH, or beside worker.py"
                )
        for agent in agents.values():
            package = agent.graph.__module__.partition(".")[0]
            is_installed = package not in self._modules and package != "stategate"
            if is_installed and any(self.copy.rglob(f"{package}/__init__.py")):
                raise SetupError(
                    f"{package} is imported from an installed copy, so a change would go unseen. "
                    "Install it as editable, or put its folder on PYTHONPATH"
                )
        return agents

    @contextmanager
    def active(self) -> Iterator[None]:
        """Its modules, its folder and its environment stand in for those of the working tree."""
        if self._is_active:
            yield
            return
        current, path = self._taken_out(), list(sys.path)
        sys.modules.update(self._modules)
        sys.path[:] = [str(self.folder), *map(self._moved, path)]
        self._is_active, environment = True, _swap_environment(self._environment)
        try:
            with chdir(self.folder):
                yield
        finally:
            self._is_active, self._modules = False, self._taken_out()
            sys.path[:], self._environment = path, _swap_environment(environment)
            sys.modules.update(current)

    def _taken_out(self) -> dict[str, ModuleType]:
        for name, module in list(sys.modules.items()):
            if name not in self._seen or self._seen[name][0] is not module:
                is_ours = name.partition(".")[0] in ("stategate", "__main__")
                is_projects = _is_in(module, self.root) or _is_in(module, self.copy)
                self._seen[name] = module, is_projects and not is_ours
        return {name: sys.modules.pop(name) for name in list(sys.modules) if self._seen[name][1]}

    def _moved(self, entry: str) -> str:
        path = Path(entry).resolve()
        return (
            str(self.copy / path.relative_to(self.root)) if _holds(self.root, str(path)) else entry
        )


@contextmanager
def revision(ref: str, environment: dict[str, str]) -> Iterator[Revision]:
    """The environment is from before the working tree was imported, which may load a `.env`."""
    with TemporaryDirectory(prefix="stategate-diff-") as scratch:
        yield Revision(ref, Path(scratch).resolve(), environment)


def _swap_environment(wanted: dict[str, str]) -> dict[str, str]:
    before = dict(os.environ)
    for name in before.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted.items() - before.items())
    return before


def _is_in(module: object, folder: Path) -> bool:
    own = getattr(module, "__dict__", {})
    file = own.get("__file__")
    # A namespace package works out its `__path__` anew, from a parent that may be taken out.
    places = [file] if file else getattr(own.get("__path__"), "_path", ())
    return any(_holds(folder, _resolved(each)) for each in places)


@cache
def _resolved(place: str) -> str:
    """Thousands of modules share a few folders."""
    folder, name = os.path.split(place)
    is_plain = os.path.isabs(place) and name not in ("", ".", "..") and not os.path.islink(place)
    return os.path.join(_resolved(folder), name) if is_plain else os.path.realpath(place)


def _holds(folder: Path, place: str) -> bool:
    """An environment in the project's folder is no part of the project."""
    if not os.path.normcase(place).startswith(os.path.normcase(folder)):
        return False
    path, prefixes = Path(place), (Path(_resolved(e)) for e in (sys.prefix, sys.base_prefix))
    return (
        path.is_relative_to(folder)
        and not re.search(r"(site|dist)-packages", str(path.relative_to(folder)))
        and not any(path.is_relative_to(e) and not folder.is_relative_to(e) for e in prefixes)
    )


def _git(*arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["git", *arguments],
            capture_output=True,
            text=True,
            errors="surrogateescape",
            env=os.environ | {"GIT_OPTIONAL_LOCKS": "0"} | environment,
        )
    except FileNotFoundError:
        raise SetupError("git is not installed, or not on the PATH") from None
