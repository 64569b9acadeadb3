"""The `stategate` command. A subcommand's module is imported only when it is run."""

from importlib import import_module
from typing import Any

import click

from stategate.errors import StategateError
from stategate.text import inert

# Name: where its click command is, and its line in the help.
COMMANDS = {
    "demo": ("develop.demo:command", "Run the sample tickets end to end."),
    "dev": ("develop.dev:command", "Keep Temporal, a model, the worker and the inbox running."),
    "init": ("develop.init:command", "Make a new project, or a gate for an MCP server."),
    "doctor": ("operate.doctor:command", "Check Temporal, the database and the model."),
    "migrate": ("operate.migrate:command", "Create or upgrade Stategate's tables."),
    "worker": ("operate.worker:command", "Run a worker process for each core."),
    "run": ("runs.run:command", "Start a run, and follow it until it waits or ends."),
    "chat": ("runs.chat:command", "Talk to an agent."),
    "attach": ("runs.attach:command", "Store an image or a PDF, and print its reference."),
    "status": ("runs.status:command", "Show where a run stands."),
    "pending": ("runs.pending:command", "List the runs that wait for a person, or are stalled."),
    "approve": ("runs.answers:approve", "Commit a waiting change set."),
    "reject": ("runs.answers:reject", "Drop a waiting change set."),
    "revise": ("runs.answers:revise", "Send a request back, or edit it."),
    "resume": ("runs.answers:resume", "Thaw a frozen run."),
    "stop": ("runs.answers:stop", "End a frozen run."),
    "reconcile": ("runs.answers:reconcile", "Settle an effect whose outcome is unknown."),
    "close": ("runs.close:command", "Take an incomplete run off the lists."),
    "serve": ("runs.serve:serve", "Serve the inbox, the HTTP API, MCP and AG-UI."),
    "inbox": ("runs.serve:inbox", "Serve the approval page alone."),
    "keygen": ("operate.keygen:command", "Make an approver's key and token."),
    "token": ("operate.token:command", "Make a token for an MCP client."),
    "graph": ("develop.graph:command", "Draw an agent's graph."),
    "check": ("develop.check:command", "Prove an agent's promises."),
    "diff": ("develop.diff:command", "Show what an agent allows that it did not at a revision."),
    "replay": ("develop.replay:command", "Judge transcripts or past runs by today's graph."),
    "batch": ("develop.batch.command:command", "Run a pipeline many times, and count the nines."),
    "why": ("audit.why:command", "Explain a run, or all that happened to one thing."),
    "context": ("audit.context:command", "Show what the model saw."),
    "verify": ("audit.verify:command", "Check the journal's chains and receipts."),
    "export": ("audit.export:command", "Write the journal as JSON Lines or CSV."),
    "prune": ("audit.prune:command", "Remove old runs, keeping their receipts."),
    "erase": ("audit.erase:command", "Erase a run's images and PDFs."),
    "memory": ("operate.memory:command", "Add to, search, show or erase memory."),
    "mcp": ("develop.mcp:command", "Pin the tools of an MCP server."),
    "temporal": ("operate.temporal:command", "Run the Temporal CLI."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StategateError as error:
            raise click.ClickException(inert(str(error))) from None


@click.group(cls=Commands)
@click.version_option(package_name="stategate")
def main() -> None:
    """Let a language model work on money and records without being trusted."""
