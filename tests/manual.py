"""Reading the examples out of the manual."""

import re
import sys
import types
from pathlib import Path

ROOT = Path(__file__).parents[1]


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def block(name, language):
    return examples(ROOT / "docs" / f"{name}.md", language)[0]


def load_page(name, folder, monkeypatch):
    """Imports a page's examples as one module, with a source file that guards can be read from."""
    path = folder / f"manual_{name}.py"
    path.write_text("\n\n".join(examples(ROOT / "docs" / f"{name}.md")), encoding="utf-8")
    monkeypatch.syspath_prepend(folder)
    module = types.ModuleType(path.stem)
    monkeypatch.setitem(sys.modules, path.stem, module)
    exec(compile(path.read_text(encoding="utf-8"), path, "exec"), vars(module))
    return module
