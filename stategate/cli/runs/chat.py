"""`stategate chat`: a conversation with an agent, in the terminal."""

import getpass
import shlex

import click
from temporalio.client import Client

from stategate.attachments.attachment import Attachment
from stategate.cli.console import ask, is_yes, notify, say
from stategate.cli.project import find_agent
from stategate.cli.runs.attach import add_typed, attach_option, with_files
from stategate.cli.runs.lines import (
    effect_line,
    next_command,
    print_lines,
    request_lines,
    result_lines,
)
from stategate.cli.runs.remote import JsonObject, describe, execute, key_option, look_up
from stategate.cli.runs.run import new_id
from stategate.cli.runs.speech import Speech
from stategate.engine.reports import Status
from stategate.errors import InputError
from stategate.graph.faults import rules_of
from stategate.graph.markers import Owner, UserWords, fields_marked
from stategate.graph.states import Chat
from stategate.graph.tools import Fact
from stategate.jsondata import Json
from stategate.runtime.client import RunHandle
from stategate.runtime.connection import connect


@click.command()
@click.argument("agent")
@click.option("--input", "fields", type=JsonObject(), default="{}", help="The run's input.")
@attach_option
@click.option("-w", "--workflow-id", help="Go on with this conversation, or start it.")
@click.option("--by", metavar="NAME", help="Who confirms changes. By default, the input's user.")
@key_option
def command(
    agent: str,
    fields: Json,
    files: tuple[str, ...],
    workflow_id: str | None,
    by: str | None,
    key: bytes | None,
) -> None:
    """Talk to an agent. It asks for what the input lacks. Ctrl-D leaves the conversation open.

    Type /attach FILE to send an image or a PDF with your next message.
    """
    fields = with_files(fields, files)
    rules = rules_of(find_agent(agent).graph)
    if not any(isinstance(node.state, Chat) for node in rules.nodes.values()):
        raise InputError(f"{agent} has no Chat state to talk in. Use: stategate run {agent}")

    async def talk() -> None:
        client = await connect()
        run = RunHandle(client, workflow_id or new_id(agent), key=key)
        found = await describe(client, run.id)
        if found is None or found.close_time:
            await _ask_for_missing(rules.input, fields)
            await RunHandle.start(client, agent, fields, id=run.id)
        elif found.workflow_type != agent:
            raise InputError(f"{run.id!r} is a run of {found.workflow_type}, not of {agent}")
        await look_up(client, run.id)
        owners = (str(fields[name]) for name in fields_marked(rules.input, Owner) if name in fields)
        user = by or next(owners, None) or getpass.getuser()
        if not await _converse(client, run, agent, user):
            again = shlex.join(["stategate", "chat", agent, "-w", run.id, "--by", user])
            notify(f"The conversation is still open: {again}")

    execute(talk())


async def _ask_for_missing(model: type[Fact], fields: Json) -> None:
    words = set(fields_marked(model, UserWords))
    for name, field in model.model_fields.items():
        while name not in fields and (field.is_required() or name in words):
            typed = await ask("you>" if name in words else f"{name}:")
            if typed is None:
                raise InputError(f"no run was started: its input lacks {name}")
            if typed.partition(" ")[0] == "/attach":
                notify("Say something first, or start with --attach FIELD=FILE.")
            elif typed:
                is_file = field.annotation is Attachment
                fields[name] = Attachment.from_path(typed) if is_file else typed


async def _converse(client: Client, run: RunHandle, agent: str, user: str) -> bool:
    """Whether the run has ended."""
    shown: Status | None = None
    held: list[Attachment] = []
    speech = Speech(agent)
    while True:
        status = await speech.follow(run)
        _show_news(speech, status, shown)
        shown = status
        if status.is_over:
            print_lines(result_lines(await run.result()))
            return True
        if not (status.listening or (status.pending and status.pending.confirmation)):
            say(f"It waits for somebody else:\n  {next_command(run.id, status)}")
            return False
        typed = await ask("Confirm? yes, no, or what to change>" if status.pending else "you>")
        if typed is None:
            return False
        try:
            await _answer(run, status, typed, user, held)
        except InputError as refusal:
            notify(f"Not taken: {refusal}")


def _show_news(speech: Speech, status: Status, shown: Status | None) -> None:
    is_new_turn = shown is None or shown.turns != status.turns
    is_said = status.listening or status.reply not in (speech.last, shown and shown.reply)
    speech.settle(status.reply if status.reply and is_new_turn and is_said else "")
    if shown and status.commits > shown.commits:
        new = [each for each in status.effects if each not in shown.effects]
        if all(each.status == "delivered" for each in new):
            print_lines([("committed", "the change is made")])
        else:
            print_lines(map(effect_line, new))
    if status.pending and not (shown and shown.pending == status.pending):
        print_lines(request_lines(status.pending))
    if status.freeze:
        print_lines([("frozen", status.freeze.reason)])


async def _answer(
    run: RunHandle, status: Status, typed: str, user: str, held: list[Attachment]
) -> None:
    if typed.partition(" ")[0] == "/attach":
        add_typed(held, typed.partition(" ")[2].strip())
        notify(f"{len(held)} file(s) will go with your next message.")
    elif status.pending and is_yes(typed):
        await run.approve(status.pending.request, by=user)
    elif status.pending and typed.lower() in ("n", "no"):
        await run.reject(status.pending.request, by=user)
    elif typed:
        await run.say(typed, held)
        held.clear()
