"""`stategate context`: what the model saw at one of its turns, rebuilt from the journal."""

import json
from collections.abc import Iterable, Iterator

import click

from stategate import journal
from stategate.agent.agent import Agent
from stategate.cli.console import json_option, print_json, print_table, say
from stategate.cli.project import find_agent
from stategate.engine.views import View, replayed
from stategate.errors import InputError
from stategate.gate.events import Proposed
from stategate.graph.faults import rules_of
from stategate.jsondata import Json
from stategate.masking import masked
from stategate.models.messages import Called, Message, Prompt, Said, ToolSpec, prompt_tokens
from stategate.prompt.build import frame_of, sections
from stategate.storage.opening import open_journal


@click.command()
@click.argument("workflow_id")
@click.option("--step", type=click.IntRange(min=1), help="The model's turn. Default: its last.")
@json_option
def command(workflow_id: str, step: int | None, as_json: bool) -> None:
    """Show what the model saw at a step, by section, with tokens."""
    with open_journal() as database:
        view, turn = _turn(database.read(lambda c: journal.entries_of(c, workflow_id)), step)
    report = _report(find_agent(view.run.started.agent), view, turn)
    if as_json:
        return print_json(report)
    of_window = f" of {turn.use.window:,} ({turn.use.level})" if turn.use else ""
    say(f"Step {report['step']} in {report['state']}: about {report['tokens']:,} tokens{of_window}")
    if not report["exact"]:
        say("The agent has changed since: its instructions, prompt and tools are today's.")
    print_table(["section", "tokens"], [(s["name"], s["tokens"]) for s in report["sections"]])
    for section in report["sections"]:
        say(f"\n{section['name']}", bold=True)
        for message in section["messages"]:
            say(f"  {message['role']}: " + message["text"].replace("\n", "\n    "))


def _turn(entries: Iterable[journal.Entry], number: int | None) -> tuple[View, Proposed]:
    """A turn, and the run as it was just before."""
    view, found, turns = None, None, 0
    for entry in entries:
        if view and isinstance(entry.event, Proposed):
            turns += 1
            if number in (None, turns):
                found = view, entry.event
        view = replayed([entry], view)
        if view.run.started.proposer:
            raise InputError("a caller proposed in this run, and no prompt was made: use `why`")
    if found is None:
        raise InputError(f"the model has had {turns} steps in this run: choose one with --step")
    return found


def _report(agent: Agent, view: View, turn: Proposed) -> Json:
    rules, run = rules_of(agent.graph), view.run
    state_prompt = rules.nodes[run.state].state.prompt if run.state in rules.nodes else ""
    offered = (rules.tools[name] for name in turn.offered if name in rules.tools)
    tools = tuple(ToolSpec(each.name, each.description, each.parameters) for each in offered)
    described = [
        {"role": tool.name, "text": f"{tool.description} {json.dumps(tool.parameters)}"}
        for tool in tools
    ]
    parts = [_section("tools", Prompt((), tools, False, 0), described)]
    for name, said in sections(
        agent.instructions, view.transcript, state_prompt, turn.offered
    ).items():
        lines = [line for message in said for line in _lines(message)]
        parts.append(_section(name, Prompt(tuple(said), (), False, 0), masked(lines, run.secrets)))
    is_same = turn.frame == frame_of(agent.instructions, state_prompt)
    return {
        "step": run.turns + 1,
        "state": run.state,
        "tokens": sum(part["tokens"] for part in parts),
        "window": turn.use and turn.use.window,
        "billed_tokens": turn.input_tokens,
        "exact": is_same and run.graph == rules.version,
        "sections": [part for part in parts if part["messages"]],
    }


def _section(name: str, prompt: Prompt, messages: list[Json]) -> Json:
    return {"name": name, "tokens": prompt_tokens(prompt), "messages": messages}


def _lines(message: Message) -> Iterator[Json]:
    if isinstance(message, Called):
        if message.text:
            yield {"role": "assistant", "text": message.text}
        yield from ({"role": "call", "text": f"{c.name} {c.arguments}"} for c in message.calls)
    else:
        yield {"role": message.role if isinstance(message, Said) else "tool", "text": message.text}
