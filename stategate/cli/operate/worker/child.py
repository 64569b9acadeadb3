"""One process of `stategate worker`. Its argument is the descriptor of its supervisor's socket."""

import asyncio
import signal
import socket
import sys
from contextlib import suppress

from stategate.cli.operate.worker.supervisor import READY
from stategate.cli.project import load_agents
from stategate.deploying import deploy_from_env
from stategate.engine.deployment import Deployment
from stategate.errors import StategateError
from stategate.runtime.logs import configure_logging
from stategate.serving import announce, work


def main(line: socket.socket) -> None:
    line.set_inheritable(False)
    try:
        configure_logging()
        asyncio.run(_work(deploy_from_env(load_agents().values()), line))
    except StategateError as error:
        with suppress(ConnectionError):
            line.sendall(str(error).encode(errors="replace"))
        sys.exit(1)


async def _work(deployment: Deployment, line: socket.socket) -> None:
    async def until_let_go() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(each, stop.set)
        announce(deployment)
        with suppress(ConnectionError):
            line.sendall(READY)
        loop.add_reader(line, stop.set)
        await stop.wait()
        loop.remove_reader(line)

    await work(deployment, until_let_go)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
