"""api.txt pins what the manual shows and no more, and all that the manual shows is public.

A name is public if a row of the reference lists it. Its members and optional parameters are public
if they stand as code in that row, or in a page or section that the row links to.
"""

import dataclasses
import enum
import inspect
import re
from functools import cached_property
from importlib import import_module
from typing import get_args

import pytest
from pydantic import BaseModel

from stategate import Agent
from tests.manual import ROOT, anchor_of

DOCS = ROOT / "docs"
MODULES = [
    "stategate",
    *(f"stategate.{m}" for m in ("testing", "proof", "memory", "mcp", "tabular")),
]
PUBLIC = {
    f"{module}.{name}": getattr(import_module(module), name)
    for module in MODULES
    for name in import_module(module).__all__
}
# SQLAlchemy's class, a header, and words in a log
NAMESAKES = {"Connection", "Counter", "Host", "Denied", "Error", "Refused"}
BY_NAME = {name.rpartition(".")[2]: thing for name, thing in PUBLIC.items()}


def read(path):
    return path.read_text(encoding="utf-8")


def code_in(text):
    """Its Python examples without their comments and strings, and its code spans, a line each."""
    blocks = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    return "\n".join([re.sub(r'""".*?"""|".*?"|#.*', "", blocks), *spans])


def section(page, anchor):
    text = read(DOCS / (page or "reference.md"))
    parts = re.split(r"^##+ ", text, flags=re.MULTILINE)
    return next(p for p in parts if anchor_of(p.partition("\n")[0]) == anchor) if anchor else text


def shown_of(name):
    """The code that describes a name."""
    rows = [
        row
        for row in read(DOCS / "reference.md").splitlines()
        if row.startswith("|") and re.search(rf"`{name}[`(]", row.split("|")[2])
    ]
    assert rows, f"the reference does not list {name}"
    links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", rows[0])
    return "\n".join(map(code_in, [rows[0], *(section(*link) for link in links)]))


def has_word(code, word):
    return bool(re.search(rf"\b{word}\b", code))


def has_member(code, name):
    return bool(re.search(rf"\.{name}\b|^ *{name}(\(|$| =)", code, re.MULTILINE))


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("stategate")


def parameters(name, function, code):
    yield f"{name}()"
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = "keyword" if each.kind == each.KEYWORD_ONLY else place
        has_default = each.default is not each.empty
        is_optional = has_default or each.kind.name.startswith("VAR")
        if each.name not in ("self", "cls") and (not has_default or has_word(code, each.name)):
            yield f"{name}({each.name}) {position} {'optional' if is_optional else 'required'}"


def models_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for each in get_args(annotation):
        yield from models_in(each)


def fields(name, model, code):
    for field, info in model.model_fields.items():
        if has_word(code, field):
            yield f"{name}.{field}"
            for inner in models_in(info.annotation):
                if inner not in PUBLIC.values():
                    yield from fields(f"{name}.{field}", inner, code)


def members(name, thing, code):
    for base in filter(is_ours, thing.__mro__):
        for member, value in vars(base).items():
            function = getattr(value, "__func__", value)
            if member.startswith("_") or not has_member(code, member):
                continue
            if inspect.isfunction(function) and member not in inspect.get_annotations(base):
                yield from parameters(f"{name}.{member}", function, code)
            elif isinstance(value, property | cached_property):
                yield f"{name}.{member}"
    assigned = re.findall(r"self\.([a-z]\w*)(?=[\w., :\[\]]* = )", inspect.getsource(thing))
    yield from (f"{name}.{each}" for each in assigned if re.search(rf"\.{each}\b", code))


def surface(name, thing, code):
    yield name
    if inspect.isfunction(thing):
        yield from parameters(name, thing, code)
    if not (inspect.isclass(thing) and is_ours(thing)):
        return
    if issubclass(thing, enum.Enum):
        yield from (f"{name}.{member.name}" for member in thing)
        return
    is_built = re.search(rf"\b{thing.__name__}\(", code)
    declared = inspect.get_annotations(thing)
    if issubclass(thing, BaseModel):
        yield from fields(name, thing, code)
        yield from (f"{name}.{each}" for each in declared if has_member(code, each))
    elif is_built and (is_ours(thing.__init__) or dataclasses.is_dataclass(thing)):
        yield from parameters(name, thing.__init__, code)
    else:
        yield from (f"{name}.{each}" for each in declared if has_member(code, each))
    yield from members(name, thing, code)


def public_api():
    shown = ((name, thing, shown_of(name.rpartition(".")[2])) for name, thing in PUBLIC.items())
    return sorted({line for each in shown for line in surface(*each)})


def test_what_the_manual_shows_is_what_is_pinned():
    assert public_api() == read(ROOT / "tests/api.txt").splitlines()


def test_a_member_or_a_parameter_is_pinned_only_once_it_is_shown():
    def pinned(code):
        return set(surface("Database", BY_NAME["Database"], code)) - {"Database"}

    assert pinned("to rehearse a write") == set()
    assert pinned("write(fn)") == {"Database.write()", "Database.write(fn) 1 required"}
    assert "Database.write(patience) 2 optional" in pinned("write(fn, patience)")
    assert "Database()" in pinned("Database(url)")


def test_the_reference_lists_every_field_of_an_agent():
    listed = code_in(section("reference.md", "agent")).splitlines()
    assert {field.name for field in dataclasses.fields(Agent)} <= set(listed)


@pytest.fixture(scope="module")
def internal_classes():
    source = "\n".join(map(read, (ROOT / "stategate").rglob("*.py")))
    return set(re.findall(r"^class (\w+)", source, re.MULTILINE)) - BY_NAME.keys() - NAMESAKES


@pytest.mark.parametrize("page", [ROOT / "README.md", *DOCS.glob("*.md")], ids=lambda p: p.name)
def test_all_that_a_page_shows_is_public(page, internal_classes):
    code = code_in(read(page))
    for module, names in re.findall(r"from (stategate[\w.]*) import (\([^)]*|.*)", code):
        assert {f"{module}.{each}" for each in re.findall(r"\w+", names)} <= PUBLIC.keys()
    own = re.findall(r"class (\w+)|import (.*)", code)
    own = {word for each in own for word in re.findall(r"\w+", " ".join(each))}
    assert set(re.findall(r"\w+", code)) & internal_classes <= own
    pinned = read(ROOT / "tests/api.txt")
    for owner, member in re.findall(r"\b([A-Z]\w+)\.([a-z]\w*)", code):
        assert owner not in BY_NAME or re.search(rf"\.{owner}\.{member}\b", pinned), (owner, member)


if __name__ == "__main__":
    print("\n".join(public_api()))
