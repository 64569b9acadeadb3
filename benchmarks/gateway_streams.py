"""Open streams on one `stategate serve`, each on its own run, and the server's peak memory.

The model is scripted. Linux only, since the memory is read from /proc.
"""

import argparse
import asyncio
import json
import os
import re
import resource
import secrets
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from benchmarks.scale.rig import Rig, each_of, start_rig
from stategate import Agent, Chat, Database, Fact, Graph, Read, Toolbox, allow
from stategate.deploying import deploy
from stategate.errors import StategateError
from stategate.runtime.logs import configure_logging
from stategate.runtime.worker import agent_worker
from stategate.testing.scripted import ScriptedModel, Turn

AIM_MB = 300
_AT_ONCE = 20
_IDLE_SECONDS = 10
_PATIENCE = 120


class Hours(Fact):
    open: bool


class LookUpHours(Read[Hours]):
    """Whether the shop is open."""


class Talk(Graph):
    TALKING = Chat(initial=True)

    look = allow(LookUpHours)


tools = Toolbox()


@tools.body
def look_up_hours(call: LookUpHours) -> Hours:
    return Hours(open=True)


agents = [Agent(name="echo", graph=Talk, tools=tools, instructions="Talk.")]


def echo(turn: Turn) -> str:
    return "I heard " + str(re.findall(r"chat-\d+", turn.text)[-1])


@asynccontextmanager
async def serving(rig: Rig, folder: Path) -> AsyncIterator[tuple[int, httpx2.AsyncClient]]:
    (folder / "worker.py").write_text("from benchmarks.gateway_streams import agents\n")
    token = secrets.token_hex(32)
    env = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "TEMPORAL_ADDRESS": rig.address,
        "STATEGATE_DATABASE_URL": rig.url,
        "STATEGATE_TASK_QUEUE": rig.queue,
        "STATEGATE_API_TOKEN": token,
    }
    command = (Path(sys.executable).with_name("stategate"), "serve", "--port", "0", "--json")
    server = await asyncio.create_subprocess_exec(
        *command, cwd=folder, env=env, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert server.stdout
        async with httpx2.AsyncClient(
            base_url=json.loads(await server.stdout.readuntil(b"}"))["listening"],
            headers={"Authorization": f"Bearer {token}"},
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
            timeout=_PATIENCE,
            trust_env=False,
        ) as http:
            yield server.pid, http
    finally:
        if server.returncode is None:
            server.terminate()
            await server.wait()


def peak_mb(pid: int) -> int:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return round(int(kibibytes) * 1024 / 1e6)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def expect(lines: AsyncIterator[str], event: str, field: str, value: object) -> None:
    async with asyncio.timeout(_PATIENCE):
        async for line in lines:
            if line == f"event: {event}":
                while not line.startswith("data:"):
                    line = await anext(lines)
                if json.loads(line.removeprefix("data:"))[field] == value:
                    return
    raise StategateError(f"no figures, as a stream ended with no {event} of {value!r}")


async def hold(pid: int, http: httpx2.AsyncClient, count: int) -> dict[str, float]:
    streams: dict[str, AsyncIterator[str]] = {}
    before = peak_mb(pid)
    async with AsyncExitStack() as stack:

        async def open_one(id: str) -> None:
            (await http.post("/api/runs", json={"agent": "echo", "id": id})).raise_for_status()
            stream = await stack.enter_async_context(http.stream("GET", f"/api/runs/{id}/events"))
            streams[id] = stream.raise_for_status().aiter_lines()
            await expect(streams[id], "status", "doing", "wait")
            show(id, "open")

        async def talk(id: str) -> None:
            (await http.post(f"/api/runs/{id}/say", json={"text": id})).raise_for_status()
            await expect(streams[id], "message", "text", id)
            await expect(streams[id], "reply", "text", f"I heard {id}")
            delivered.append(id)
            show(id, "has its reply")

        def show(id: str, what: str) -> None:
            if id.endswith(("49", "99")):
                print(f"{time.strftime('%X')} {id} {what}, {peak_mb(pid)} MB", file=sys.stderr)

        delivered: list[str] = []
        await each_of((f"chat-{n}" for n in range(count)), _AT_ONCE, open_one)
        cpu = cpu_seconds(pid)
        await asyncio.sleep(_IDLE_SECONDS)
        idle, began = cpu_seconds(pid) - cpu, time.perf_counter()
        await each_of(streams, _AT_ONCE, talk)
        return {
            "streams": len(streams),
            "delivered": len(delivered),
            "seconds_for_all_replies": round(time.perf_counter() - began, 1),
            "idle_cpu_percent": round(100 * idle / _IDLE_SECONDS, 1),
            "mb_at_start": before,
            "peak_mb": peak_mb(pid),
        }


async def measure(count: int) -> dict[str, float]:
    with TemporaryDirectory() as folder, ScriptedModel(echo) as model:
        async with start_rig(Path(folder)) as rig:
            with closing(Database(rig.url)) as database:
                database.migrate()
                deployment = deploy(agents, database, model=model.model())
                async with (
                    agent_worker(rig.client, deployment, rig.queue),
                    serving(rig, Path(folder)) as (pid, http),
                ):
                    return await hold(pid, http, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    count = parser.parse_args().streams
    configure_logging("WARNING")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    figures = asyncio.run(measure(count))
    print(json.dumps(figures, indent=2))
    if figures["peak_mb"] >= AIM_MB:
        sys.exit(f"the aim is under {AIM_MB} MB")


if __name__ == "__main__":
    main()
