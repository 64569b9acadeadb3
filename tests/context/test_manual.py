import re
import subprocess
import sys
from pathlib import Path

from benchmarks.long_run import measure

ROOT = Path(__file__).parents[2]


def test_the_example_prints_what_it_says_and_imports_no_extra(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/context.md").read_text(), re.S)
    unasked = "import sys; print([m for m in sys.modules if m in ('numpy', 'onnxruntime')])"
    (tmp_path / "example.py").write_text(f"{code}\n{unasked}")
    ran = subprocess.run([sys.executable, tmp_path / "example.py"], capture_output=True, text=True)
    printed = [line for line in ran.stdout.splitlines() if not line[:4].isdigit()]
    assert printed == [*re.findall(r"print\(.*\)  # (.*)", code), "[]"], ran.stderr


async def test_a_short_long_run_stays_under_its_window(temporal, sqlite_url):
    report = await measure(temporal.address, sqlite_url, turns=10, size=100_000, window=2000)
    assert (report["outcome"], report["turns"]) == ("completed", 11)
    assert 1000 < report["largest_prompt_tokens"] < 2000
    assert report["compactions"] > 0
