"""`stategate token`: a token with which an MCP client opens runs of its own."""

from contextlib import closing

import click

from stategate.cli.console import json_option, print_json, say
from stategate.cli.project import find_agent
from stategate.errors import SetupError
from stategate.gateway.mcp.seats import caller_named
from stategate.gateway.tokens import application_token, signer_for
from stategate.storage import Database


@click.command("token")
@click.argument("agent")
@click.argument("name")
@json_option
def command(agent: str, name: str, as_json: bool) -> None:
    """Print a token for /mcp/AGENT, for the caller NAME.

    It is good at servers with this database and this STATEGATE_API_TOKEN, until that changes.
    """
    caller = caller_named(find_agent(agent), name)
    if not (application := application_token(is_exposed=False)):
        raise SetupError("set STATEGATE_API_TOKEN, here and for the server: it signs the token")
    with closing(Database.from_env()) as database:
        database.migrate()
        token = signer_for(database, application).token_for(caller)
    if as_json:
        print_json({"agent": agent, "name": name, "token": token})
    else:
        say(token)
