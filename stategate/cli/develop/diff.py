"""`stategate diff`: what an agent allows that it did not at a git revision, and the reverse."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from stategate.cli.console import json_option, print_json, say
from stategate.cli.develop.revision import revision
from stategate.cli.project import find_agent
from stategate.errors import DefinitionError, InputError, SetupError, import_extra

if TYPE_CHECKING:
    from stategate.proof.comparison import Comparison


@click.command("diff")
@click.argument("agent")
@click.option("--against", "ref", required=True, metavar="REF", help="A branch, tag or commit.")
@json_option
def command(agent: str, ref: str, as_json: bool) -> None:
    """Show what AGENT allows that it did not at a git revision, and the reverse.

    Exits with 1 if it allows more, or if that cannot be ruled out.
    """
    import_extra("z3", "proofs")
    from stategate.proof.comparison import Version, compare

    environment = dict(os.environ)
    current = find_agent(agent)
    with revision(ref, environment) as then:
        if agent not in (agents := then.agents()):
            raise InputError(
                f"{agent} is new: at {ref} the project has {', '.join(agents) or 'no agents'}. "
                f"So all that it allows is new; see it with: stategate graph {agent}"
            )
        old = Version(agents[agent], then.active, then.commit)
        try:
            _ = old.rules
        except DefinitionError as error:
            raise SetupError(f"{agent} at {ref} does not load: {error}") from None
        found = compare(old, Version(current, files=then.commit if then.is_current else "changed"))
    if as_json:
        print_json({"ok": found.ok, "agent": agent, "against": then.commit, **asdict(found)})
    else:
        _show(found)
    if not found.ok:
        raise SystemExit(1)


def _show(found: "Comparison") -> None:
    for label, colour, differences in (
        ("Looser", "red", found.loosenings),
        ("Cannot tell if looser", "yellow", found.possible_loosenings),
        ("Tighter", "green", found.tightenings),
        ("Cannot tell if tighter", None, found.possible_tightenings),
    ):
        for each in differences:
            say(f"{label}: {each.what}", fg=colour)
            for line in each.run:
                say(f"    {line}")
            if each.other:
                say(f"  In this run, {each.other}")
