"""The commands, where no extra is installed."""

import subprocess
import sys

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
from stategate.cli import COMMANDS, main
for name in COMMANDS:
    main.get_command(None, name)
main(["serve"])
"""
OF_EXTRAS = (
    *("starlette", "uvicorn", "jinja2", "python_multipart", "mcp", "mcp_types", "jsonschema"),
    *("cryptography", "PIL", "numpy", "onnxruntime", "tokenizers", "huggingface_hub", "gguf"),
    *("opentelemetry", "psycopg", "z3", "pydantic_ai", "hypothesis", "pytest"),
)


def test_every_command_loads_and_serve_names_its_extra(tmp_path):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *OF_EXTRAS]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.stderr.startswith("Error: this needs the 'serve' extra"), done.stderr
