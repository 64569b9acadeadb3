"""The files of a project whose graph stands in front of an MCP server."""

import json
import keyword
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from stategate.errors import DefinitionError, InputError
from stategate.graph.faults import rules_of
from stategate.graph.machine import Graph
from stategate.graph.states import allow
from stategate.mcp.connection import Address
from stategate.mcp.pinfile import Pin, write_pins
from stategate.mcp.tools import Pins, Text

GRAPH, PINS = "statemachines/gate.py", "statemachines/tools.json"
_TEMPLATE = Path(__file__).parents[2] / "_template_mcp"
_NAMES_A_SECRET = re.compile(r"key|token|secret|passw|pwd|auth|bearer|credential|header", re.I)
_CARRIES_A_SECRET = re.compile(
    r"://[^/]*@|://.*[?#]"  # an address with a user or a query
    r"|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20}"  # a long word of letters and digits
)


@dataclass
class Gated:
    files: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # tools, and why
    variables: dict[str, str] = field(default_factory=dict)  # that the worker needs, and for what


def gated_project(agent: str, address: Address, listed: Mapping[str, Pin]) -> Gated:
    made = Gated()
    with TemporaryDirectory() as folder:
        write_pins(path := Path(folder, "tools.json"), listed)
        made.files[PINS] = path.read_text(encoding="ascii")
        names = _usable(Pins(path), sorted(listed), made.left_out)
    if not names:
        raise InputError(f"{address} has no tool that a graph can offer")
    graph = (_TEMPLATE / f"{GRAPH}.txt").read_text(encoding="utf-8")
    classes = _class_names(names, set(re.findall(r"\w+", re.sub(r"#.*", "", graph))))
    place = _place(address, made.variables)
    words = {
        "agent": agent,
        "tools": "\n".join(
            f"{each} = pins.effect({_literal(name)}, returns=Text)"
            for each, name in classes.items()
        ),
        "classes": "\n".join(f"        {each}," for each in classes),
        "place": "\n".join(f"    {line}," for line in place),
        "imports": "FromEnv, McpServer" if made.variables else "McpServer",
    }
    for each in _TEMPLATE.rglob("*.txt"):
        name = each.relative_to(_TEMPLATE).with_suffix("").as_posix()
        made.files[name] = Template(each.read_text(encoding="utf-8")).substitute(words)
    return made


def _usable(pins: Pins, names: list[str], left_out: dict[str, str]) -> list[str]:
    offered: dict[str, str] = {}
    for name in names:
        try:

            class Trial(Graph):
                tried = allow(pins.effect(name, returns=Text))

            [shown] = rules_of(Trial).tools
            if offered.setdefault(shown, name) != name:
                raise DefinitionError("another tool's name differs only in punctuation")
        except DefinitionError as error:
            left_out[name] = str(error).splitlines()[-1].strip().replace(str(pins.path), PINS)
    return list(offered.values())


def _class_names(names: list[str], taken: set[str]) -> dict[str, str]:
    classes: dict[str, str] = {}
    for name in names:
        each = "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", name))
        each = each if each[:1].isalpha() else f"Tool{each}"
        while each in taken or each in classes or keyword.iskeyword(each):
            each += "Tool"
        classes[each] = name
    return classes


def _place(address: Address, variables: dict[str, str]) -> list[str]:
    """The arguments of `McpServer`. What may be a secret is read from the environment."""

    def from_env(name: str, meaning: str) -> str:
        variables[name] = meaning
        return f"FromEnv({_literal(name)})"

    def mapping(pairs: Mapping[str, str]) -> str:
        return f"{{{', '.join(f'{_literal(k)}: {v}' for k, v in pairs.items())}}}"

    if address.url:
        is_secret = _CARRIES_A_SECRET.search(address.url)
        url = from_env("MCP_URL", "the server's URL") if is_secret else _literal(address.url)
        headers = {
            name: from_env("MCP_" + re.sub(r"\W", "_", name).upper(), f"the header {name}")
            for name in address.headers
        }
        return [f"url={url}", *([f"headers={mapping(headers)}"] if headers else [])]
    words = [
        from_env(f"MCP_ARGUMENT_{at}", f"argument {at} of the command")
        if at and _is_secret(word, address.command[at - 1], address.env)
        else _literal(word)
        for at, word in enumerate(address.command)
    ]
    env = {name: from_env(name, "its value") for name in address.env}
    return [
        f"command=[{', '.join(words)}]",
        f"cwd={_literal(str(Path.cwd()))}",
        *([f"env={mapping(env)}"] if env else []),
    ]


def _is_secret(word: str, before: str, env: Mapping[str, str]) -> bool:
    if before.startswith("-") and "=" not in before and _NAMES_A_SECRET.search(before):
        return True
    if os.path.exists(word):
        return False
    is_named = any(_NAMES_A_SECRET.search(each) for each in re.split("[=:]", word)[:-1])
    is_passed = any(value and value in word for value in env.values())
    return is_named or is_passed or bool(_CARRIES_A_SECRET.search(word))


def _literal(text: str) -> str:
    return json.dumps(text) if text.isascii() else ascii(text)
