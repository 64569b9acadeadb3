"""Installs Stategate with no extra in an empty folder, and uses it as a newcomer would.

Usage: check_install.py wheel|git. `wheel` builds the working tree and installs with uv; `git`
installs the last commit with pip.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = ROOT / ".tools/bin/uv"
_SETTINGS = ("STATEGATE_", "OPENAI_", "TEMPORAL_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
_SCRIPTED = """
import signal
from samples.expense import script
from stategate.testing import ScriptedModel
with ScriptedModel(script) as model:
    print(model.base_url, flush=True)
    signal.pause()
"""


def run(*words: object, code: int = 0) -> subprocess.CompletedProcess[str]:
    command = [str(word) for word in words]
    print("$", shlex.join(command), file=sys.stderr)
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=600)
    expect(done.returncode == code, f"exit {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        sys.exit(f"The installation is faulty: {otherwise}")


@contextmanager
def running(*words: str) -> Iterator[subprocess.Popen[str]]:
    print("$", shlex.join(words), file=sys.stderr)
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def install(source: str, venv: Path) -> None:
    if source == "git":
        run(sys.executable, "-m", "venv", venv)
        run(venv / "bin/pip", "install", f"git+{ROOT.as_uri()}")
        return
    run(UV, "build", "--out-dir", venv.parent, ROOT)  # the wheel is built from the sdist
    run(UV, "venv", "--python", sys.executable, venv)
    run(UV, "pip", "install", "--python", venv, *venv.parent.glob("*.whl"))


def forget_the_local_model(venv: Path) -> None:
    """A model that is in the user's cache runs without its extra. Temporal is kept."""
    where = "from stategate.local import temporal_cli; print(temporal_cli())"
    (venv / "bin/temporal").symlink_to(run("python", "-c", where).stdout.strip())
    os.environ["UV_CACHE_DIR"] = run(UV, "cache", "dir").stdout.strip()
    os.environ["XDG_CACHE_HOME"] = str(venv.parent / "cache")


def check_demo() -> None:
    names = "worker", "statemachines", "activities", "workflows", "samples", "tests", "benchmarks"
    found = f"import importlib.util as u; print(*filter(u.find_spec, {names}))"
    expect(not run("python", "-c", found).stdout.strip(), "more than stategate is importable")
    demo = run("stategate", "demo", "--json")
    expect("Going on with the scripted model" in demo.stderr, "the demo hides its fallback")
    outcomes = [each["outcome"] for each in json.loads(demo.stdout)["runs"]]
    expect(outcomes[:2] == ["committed"] * 2, f"the demo's runs ended {outcomes}")
    expect(not os.listdir(), f"the demo left {os.listdir()} behind")


def check_new_project() -> None:
    made = json.loads(run("stategate", "init", "mine", "--json").stdout)
    os.chdir("mine")
    for line in made["commands"][1:]:
        run(*shlex.split(line))
    refusal = run("stategate", "check", code=1).stderr
    run(*shlex.split(refusal.partition("Install it: ")[2]))
    run("stategate", "check")


def check_dev_and_worker() -> None:
    ports = "--port", "0", "--ui-port", "0"
    with running("stategate", "dev", "--model", "scripted", "--json", *ports) as dev:
        os.environ["TEMPORAL_ADDRESS"] = json.loads(first_line(dev))["temporal"]
        expect_of_run("E-1", "committed")
        with running("python", "-c", _SCRIPTED) as model:
            os.environ["OPENAI_BASE_URL"] = first_line(model)
            os.environ |= {"STATEGATE_MODEL": "scripted", "STATEGATE_TASK_QUEUE": "alone"}
            with running("python", "worker.py"):
                expect_of_run("E-2", "REVIEW")
                run("stategate", "doctor")


def first_line(process: subprocess.Popen[str]) -> str:
    line = process.stdout.readline() if process.stdout else ""
    expect(line, f"{process.args!r} did not start")
    return line.strip()


def expect_of_run(claim: str, word: str) -> None:
    fields = json.dumps({"claim_id": claim})
    told = run("stategate", "run", "expense", "--input", fields, "--json").stdout
    expect(word in told, f"the run of {claim} went so:\n{told}")


def main(source: str) -> None:
    for name in [each for each in os.environ if each.startswith(_SETTINGS)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        venv, empty = Path(scratch, "venv"), Path(scratch, "empty")
        empty.mkdir()
        os.chdir(empty)
        install(source, venv)
        os.environ["PATH"] = os.pathsep.join([f"{venv}/bin", str(UV.parent), os.environ["PATH"]])
        forget_the_local_model(venv)
        check_demo()
        check_new_project()
        check_dev_and_worker()
    print(f"Installed from {source}: the demo, a new project and its tests work.")


if __name__ == "__main__":
    if sys.argv[1:] not in (["wheel"], ["git"]):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    main(sys.argv[1])
