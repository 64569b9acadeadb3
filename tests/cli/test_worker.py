import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stategate.cli.operate.worker import supervisor
from stategate.cli.operate.worker.cores import usable_cores
from stategate.errors import SetupError
from tests.world import eventually

# A stand-in for a worker process. It notes its start and its orderly end in a folder.
CHILD = """
import os, pathlib, signal, socket, sys, time
folder, line = pathlib.Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2]))
if (folder / "broken").exists():
    sys.exit(line.sendall(b"no database\\nat all") or 1)
if (folder / "importing").exists():
    (folder / f"{os.getpid()}.late").touch()
    time.sleep(60)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
line.sendall(b"ready\\n")
(folder / f"{os.getpid()}.up").touch()
line.recv(1)
(folder / f"{os.getpid()}.finishing").touch()
time.sleep(60 if (folder / "slow").exists() else 0)
"""


async def pids(folder, kind, count):
    await eventually(lambda: len(list(folder.glob(f"*.{kind}"))) >= count, 30)
    return [int(each.stem) for each in folder.glob(f"*.{kind}")]


@pytest.fixture
async def two(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "PAUSE_SECONDS", 0)
    command = [sys.executable, "-S", "-c", CHILD, str(tmp_path)]
    running = asyncio.create_task(supervisor.Supervisor(command).run(2))
    await pids(tmp_path, "up", 2)
    yield running
    for each in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().remove_signal_handler(each)


async def test_a_dead_process_is_replaced_and_a_signal_lets_all_finish(two, tmp_path):
    dead, _ = await pids(tmp_path, "up", 2)
    os.kill(dead, signal.SIGKILL)
    alive = set(await pids(tmp_path, "up", 3)) - {dead}
    signal.raise_signal(signal.SIGTERM)
    assert await two == 0
    assert set(await pids(tmp_path, "finishing", 2)) == alive


async def test_a_second_signal_does_not_wait(two, tmp_path):
    (tmp_path / "slow").touch()
    signal.raise_signal(signal.SIGTERM)
    await pids(tmp_path, "finishing", 2)
    assert not two.done()
    signal.raise_signal(signal.SIGTERM)
    assert await asyncio.wait_for(two, 30) == 143


async def test_a_replacement_that_cannot_start_ends_the_whole(two, tmp_path):
    dead, other = await pids(tmp_path, "up", 2)
    (tmp_path / "broken").touch()
    os.kill(dead, signal.SIGKILL)
    with pytest.raises(SetupError, match="no database\nat all"):
        await two
    assert await pids(tmp_path, "finishing", 1) == [other]


async def test_a_signal_stops_a_process_that_is_still_starting(two, tmp_path):
    (tmp_path / "importing").touch()
    os.kill((await pids(tmp_path, "up", 2))[0], signal.SIGKILL)
    await pids(tmp_path, "late", 1)
    signal.raise_signal(signal.SIGTERM)
    assert await asyncio.wait_for(two, 30) == 0


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("agents = 3", "has to list its agents"),
        ("from stategate import serve; serve([])", "__main__"),
    ],
)
def test_a_fault_in_the_set_up_is_shown_once(tmp_path, code, cause):
    (tmp_path / "worker.py").write_text(f"print('imported'); {code}")
    command = [Path(sys.executable).with_name("stategate"), "worker", "--processes", "3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.count(cause) == done.stderr.count("imported") == 1


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1600000 100000"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "10000 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, group, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores
