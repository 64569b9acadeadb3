"""The project in the current folder: its `worker.py` lists the agents."""

import sys
import traceback
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from stategate.agent.agent import Agent
from stategate.deploying import IS_LISTING
from stategate.errors import DefinitionError, InputError, SetupError, StategateError


def load_agents() -> dict[str, Agent]:
    agents = getattr(_import_worker(Path.cwd()), "agents", None)
    if not isinstance(agents, list | tuple) or not all(isinstance(a, Agent) for a in agents):
        raise SetupError("worker.py has to list its agents, as in: agents = [refund]")
    named: dict[str, Agent] = {}
    for agent in agents:
        if named.setdefault(agent.name, agent) is not agent:
            raise DefinitionError(f"two agents in worker.py are named {agent.name!r}: rename one")
    return named


def find_agent(name: str) -> Agent:
    agents = load_agents()
    if name not in agents:
        raise InputError(
            f"there is no agent {name!r}; `agents` in worker.py lists {', '.join(agents) or 'none'}"
        )
    return agents[name]


def _import_worker(folder: Path) -> object:
    if not (folder / "worker.py").is_file():
        raise SetupError(
            f"{folder} has no worker.py. Go to a project's folder, or make one: stategate init DIR"
        )
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    listing = IS_LISTING.set(True)
    try:
        with redirect_stdout(sys.stderr):  # stdout carries only the command's report
            return import_module("worker")
    except StategateError:
        raise
    except (Exception, SystemExit) as error:
        raise DefinitionError(
            f"cannot import worker.py. {_place(error, folder)}{type(error).__name__}: {error}\n"
            "For the traceback: python -c 'import worker'"
        ) from error
    finally:
        IS_LISTING.reset(listing)


def _place(error: BaseException, folder: Path) -> str:
    """The last line of the project's own code on the way to the error."""
    if isinstance(error, SyntaxError):  # its message names the place
        return ""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_relative_to(folder) and "site-packages" not in path.relative_to(folder).parts:
            return f"{path.relative_to(folder)}:{frame.lineno} raised "
    return ""
