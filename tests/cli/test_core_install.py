"""The commands, where no extra is installed."""

import subprocess
import sys

import pytest

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))
from stategate.cli import COMMANDS, main
for name in COMMANDS:
    main.get_command(None, name)
main(sys.argv[1].split())
"""
OF_EXTRAS = (
    *("starlette", "uvicorn", "jinja2", "python_multipart", "mcp", "mcp_types", "jsonschema"),
    *("cryptography", "PIL", "numpy", "onnxruntime", "tokenizers", "huggingface_hub", "gguf"),
    *("opentelemetry", "psycopg", "z3", "pydantic_ai", "hypothesis", "pytest"),
)


@pytest.mark.parametrize(("typed", "extra"), [("serve", "serve"), ("diff a --against b", "proofs")])
def test_every_command_loads_and_names_the_extra_that_it_lacks(tmp_path, typed, extra):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, typed, *OF_EXTRAS]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.stderr.startswith(f"Error: this needs the '{extra}' extra"), done.stderr
