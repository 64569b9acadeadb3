"""`stategate memory`: looking at, adding to and erasing memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from stategate.cli.console import EXISTING_FILE, json_option, print_json, say
from stategate.decoding import decode
from stategate.errors import InputError
from stategate.memory import EVERYONE, Item, Kind, MemoryStore, embedder_from_env
from stategate.memory.items import Owner
from stategate.storage import Database

_kinds = click.option(
    "--kind", "kinds", multiple=True, type=click.Choice([*map(str, Kind)]), help="Only this kind."
)


def _whose(function: Callable[..., None]) -> Callable[..., None]:
    user = click.option("--user", "--owner", "user", help="The id of the user or tenant.")
    shared = click.option("--shared", is_flag=True, help="What every user's runs may read.")
    return user(shared(function))


@click.group("memory")
def command() -> None:
    """Look at, add to and erase memory."""


@command.command()
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE)
@_whose
@click.option("--trusted", is_flag=True, help="You vouch for what the files say.")
@json_option
def add(
    files: Sequence[Path], user: str | None, shared: bool, trusted: bool, as_json: bool
) -> None:
    """Save text and Markdown files as knowledge. A file added again replaces its old passages."""
    owner = _owner(user, shared)
    with _store(embeds=True) as store:
        texts = {str(file.resolve()): _read(file) for file in files}
        counts = {
            source: len(set(store.add_document(owner, text, source=source, trusted=trusted)))
            for source, text in texts.items()
        }
    report = {"added": [{"source": source, "passages": n} for source, n in counts.items()]}
    _report(report, [f"{source}: {n} passage(s)" for source, n in counts.items()], as_json)


@command.command()
@click.argument("query")
@_whose
@_kinds
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True)
@json_option
def search(
    query: str, user: str | None, shared: bool, kinds: Sequence[str], limit: int, as_json: bool
) -> None:
    """Search a user's memory and the shared knowledge, as an agent would."""
    owner = _owner(user, shared)
    with _store(embeds=True) as store:
        _list(store.search(owner, query, kinds=map(Kind, kinds or Kind), limit=limit), as_json)


@command.command()
@_whose
@_kinds
@click.option("--history", is_flag=True, help="Also what is superseded, compressed or faded.")
@click.option("--limit", type=click.IntRange(1, 10**9), help="Only the last so many.")
@json_option
def show(
    user: str | None,
    shared: bool,
    kinds: Sequence[str],
    history: bool,
    limit: int | None,
    as_json: bool,
) -> None:
    """List what is remembered, oldest first."""
    owner, wanted = _owner(user, shared), map(Kind, kinds or Kind)
    with _store(embeds=False) as store:
        _list(store.recent(owner, kinds=wanted, limit=limit, history=history), as_json)


@command.command()
@_whose
@click.option("--journal", is_flag=True, help="Also erase the journal bodies of their ended runs.")
@json_option
def forget(user: str | None, shared: bool, journal: bool, as_json: bool) -> None:
    """Erase a user's memory for good. Exits 1 if --journal had to leave open runs."""
    owner = _owner(user, shared)
    with _store(embeds=False) as store:
        erased = store.forget(owner, journal=journal)
    lines = [f"Erased {erased.items} item(s) and {erased.journal_entries} journal bodies."]
    lines += [f"{run} is still open. When it has ended, forget again." for run in erased.open_runs]
    _report(asdict(erased), lines, as_json)
    if journal and erased.open_runs:
        raise SystemExit(1)


@command.command()
@json_option
def reembed(as_json: bool) -> None:
    """Embed all memory with the model that STATEGATE_EMBEDDINGS now names."""
    with _store(embeds=True) as store:
        count = store.reembed()
    _report({"embedded": count}, [f"Embedded {count} item(s)."], as_json)


def _owner(user: str | None, shared: bool) -> Owner:
    if shared == (user is not None):
        raise click.UsageError("say whose memory: either --user ID or --shared.")
    return EVERYONE if user is None else user


@contextmanager
def _store(*, embeds: bool) -> Iterator[MemoryStore]:
    with closing(Database.from_env()) as database:
        database.migrate()
        yield MemoryStore(database, embedder_from_env() if embeds else None)


def _read(file: Path) -> str:
    try:
        text = decode(file.read_bytes())
    except (InputError, OSError) as error:
        raise InputError(f"{file}: {error}") from error
    if "\0" in text or text.startswith("{\\rtf"):
        raise InputError(f"{file} is not plain text. Save it as text or Markdown, in UTF-8.")
    if not text.strip():
        raise InputError(f"{file} is empty.")
    return text


def _list(items: Sequence[Item], as_json: bool) -> None:
    lines = []
    for item in items:
        trust = "trusted" if item.trusted else "untrusted"
        facts = (f"#{item.id}", item.kind, trust, item.status, f"{item.at:%Y-%m-%d}", item.source)
        lines.append("  ".join([*facts, item.speaker]).rstrip())
        lines += [f"    {line}" for line in item.text.split("\n")]
    _report({"items": [*map(_as_json, items)]}, lines or ["Nothing found."], as_json)


def _as_json(item: Item) -> dict[str, Any]:
    return asdict(item) | {
        "owner": None if item.owner is EVERYONE else item.owner,
        "at": item.at.isoformat(),
        "fact": item.fact._asdict() if item.fact else None,
    }


def _report(report: dict[str, Any], lines: Sequence[str], as_json: bool) -> None:
    if as_json:
        return print_json(report)
    say("\n".join(line.replace("\n", "\\n") for line in lines))
