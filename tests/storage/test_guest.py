"""Stategate as a guest in a team's database: its tables, its rights, and their tenants."""

import json
import sqlite3
import uuid
from contextlib import closing
from typing import Annotated

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Connection, create_engine, func, inspect, make_url, select, text

from activities.refund import metadata, refunds
from stategate import Database, Db, Fact, RunInfo, SetupError, Tenant
from stategate.cli import project
from stategate.cli.operate import doctor
from stategate.deploying import deploy
from stategate.storage import migrate, schema
from stategate.testing.bench import Bench
from stategate.testing.scripted import InProcessModel
from tests import payouts
from tests.cli.commands import invoke
from tests.shop import open_ticket, refunding
from workflows.refund import refund


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    (tmp_path / "worker.py").touch()
    monkeypatch.chdir(tmp_path)
    for module in (project, doctor):
        monkeypatch.setattr(module, "load_agents", lambda: {"refund": refund})


@pytest.fixture
def role(postgresql_url):
    """The URL of a role that may log in, and nothing else."""
    name = f"worker_{uuid.uuid4().hex}"
    execute(postgresql_url, f"CREATE ROLE {name} LOGIN PASSWORD 'p'")
    return make_url(postgresql_url).set(username=name, password="p").render_as_string(False)


def execute(url, script):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(make_url(url).database)) as connection:
            connection.executescript(script)
        return
    with psycopg.connect(url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute(script)


def as_the_team(url, look):
    engine = create_engine(url)
    with engine.begin() as connection:
        found = look(connection)
    engine.dispose()
    return found


def tables(url):
    return set(as_the_team(url, lambda connection: inspect(connection).get_table_names()))


def start_worker(url):
    with closing(Database(url)) as database:
        deploy([refund], database, model=InProcessModel(refunding("1.00")))


def run_migrate(url, monkeypatch, *options, code=0):
    monkeypatch.setenv("STATEGATE_DATABASE_URL", url)
    return invoke("migrate", *options, code=code)


def test_a_worker_on_a_mistyped_url_refuses_and_leaves_nothing(tmp_path, postgresql_url):
    for url in (f"sqlite:///{tmp_path}/typo/shop.db", postgresql_url):
        with pytest.raises(SetupError, match=r"no table customers.*stategate migrate --create"):
            start_worker(url)
    assert not (tmp_path / "typo").exists()
    assert as_the_team(postgresql_url, lambda c: inspect(c).get_schema_names()) == [
        "information_schema",
        "public",
    ]


def test_a_worker_creates_no_table_that_the_team_has_not_migrated(database_url):
    others = [each for each in metadata.sorted_tables if each is not refunds]
    as_the_team(database_url, lambda connection: metadata.create_all(connection, others))
    with pytest.raises(SetupError, match="has no table refunds"):
        start_worker(database_url)
    assert tables(database_url) == {each.name for each in others}


@pytest.mark.parametrize("include_schemas", [False, True])
def test_the_teams_alembic_sees_nothing_to_drop(database_url, include_schemas):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"include_schemas": include_schemas})
        return compare_metadata(context, metadata)

    as_the_team(database_url, metadata.create_all)
    start_worker(database_url)
    assert as_the_team(database_url, differences) == []
    assert database_url.startswith("sqlite") or tables(database_url) == set(metadata.tables)
    execute(database_url, "CREATE TABLE stray (id int)")
    assert [each[0] for each in as_the_team(database_url, differences)] == ["remove_table"]


def test_migrate_serves_a_first_start(database_url, monkeypatch):
    assert "still need customers" in run_migrate(database_url, monkeypatch).stdout
    made = json.loads(run_migrate(database_url, monkeypatch, "--create", "--json").stdout)
    assert (set(made["created"]), made["missing"]) == (set(metadata.tables), [])
    start_worker(database_url)


def test_the_printed_sql_does_what_migrate_does(database_url, monkeypatch, tmp_path):
    script = run_migrate(database_url, monkeypatch, "--sql", "--create").stdout
    assert not (tmp_path / "test.db").exists()
    assert tables(database_url) == set()
    execute(database_url, script)
    with closing(Database(database_url)) as database:
        assert database.read(lambda c: migrate.is_current(c, [metadata, schema.metadata]))
    again = run_migrate(database_url, monkeypatch, "--sql", "--create", "--json").stdout
    assert json.loads(again)["statements"] == []


def test_a_role_without_ddl_rights_is_told_the_fix_and_then_commits(
    postgresql_url, role, monkeypatch
):
    as_the_team(postgresql_url, metadata.create_all)
    with pytest.raises(SetupError, match="stategate migrate --sql"):
        start_worker(role)
    assert "migrate --sql" in run_migrate(role, monkeypatch, code=1).stderr
    run_migrate(postgresql_url, monkeypatch)
    with pytest.raises(SetupError, match="may not use the table stategate_"):
        start_worker(role)
    execute(postgresql_url, run_migrate(role, monkeypatch, "--sql").stdout)
    bench = Bench(role)
    run = bench.run(refund, open_ticket(bench.database), refunding("780.00"))
    assert run.approve().result.outcome == "committed"

    execute(postgresql_url, f"REVOKE UPDATE ON orders FROM {make_url(role).username}")
    execute(postgresql_url, f"REVOKE UPDATE ON refunds FROM {make_url(role).username}")
    bench = Bench(role)
    ticket = open_ticket(bench.database, 2)
    assert bench.run(refund, ticket, refunding("5.00")).result.outcome == "committed"
    execute(postgresql_url, f"REVOKE INSERT ON orders FROM {make_url(role).username}")
    execute(postgresql_url, "UPDATE tickets SET status = 'open'")
    with pytest.raises(SetupError, match=r'GRANT SELECT, UPDATE ON "public"\."orders"'):
        Bench(role).run(refund, ticket, refunding("5.00"))


def test_tables_in_public_work_there_and_migrate_moves_them(postgresql_url, monkeypatch):
    monkeypatch.setattr(migrate, "OWN_SCHEMA", "public")
    bench = Bench(postgresql_url)
    run = bench.run(refund, open_ticket(bench.database), refunding("780.00"))
    monkeypatch.setattr(migrate, "OWN_SCHEMA", "stategate_runtime")
    assert "stategate_journal" in tables(postgresql_url)
    run_migrate(postgresql_url, monkeypatch)
    assert tables(postgresql_url) == set(metadata.tables)
    assert run.approve().result.outcome == "committed"


def test_migrate_gives_a_table_its_trigger(postgresql_url, monkeypatch):
    run_migrate(postgresql_url, monkeypatch, "--create", "--watch", "orders")
    assert (
        "no table order"
        in run_migrate(postgresql_url, monkeypatch, "--watch", "order", code=1).stderr
    )
    triggers = text("SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname LIKE 'stategate%'")
    assert as_the_team(postgresql_url, lambda c: c.scalars(triggers).all()) == ["orders"]


def test_doctor_takes_a_domain(postgresql_url, monkeypatch):
    run_migrate(postgresql_url, monkeypatch, "--create")
    domain = "CREATE DOMAIN cents AS int CHECK (VALUE > 0)"
    execute(postgresql_url, f"{domain}; ALTER TABLE orders ALTER total_cents TYPE cents")
    assert "up to date" in doctor._database([refund])


class Job(Fact):
    club: Annotated[str, Tenant]


@pytest.fixture
def clubs(postgresql_url, role, monkeypatch):
    """A bench whose role sees only the accounts of the club that is set. Each club has an "A"."""
    as_the_team(postgresql_url, metadata.create_all)
    execute(postgresql_url, run_migrate(role, monkeypatch, "--sql").stdout)
    execute(
        postgresql_url,
        f"""CREATE TABLE accounts (id text, status text, cents int, club text,
            PRIMARY KEY (club, id));
        INSERT INTO accounts VALUES ('A', 'active', 100, 'north'), ('A', 'frozen', 100, 'south');
        ALTER TABLE accounts ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON accounts USING (club = current_setting('app.club', true));
        GRANT SELECT, UPDATE ON accounts TO {make_url(role).username}""",
    )
    return Bench(role)


def test_the_hook_gives_each_transaction_the_runs_tenant(clubs, postgresql_url):
    graph = payouts.payout_graph()
    graph.input = Job
    agent = payouts.payout_agent(graph)

    @agent.tools.on_begin
    def enter(connection: Connection, run: RunInfo) -> None:
        connection.execute(select(func.set_config("app.club", run.tenant, False)))

    north, south = (
        clubs.run(agent, {"club": c}, payouts.paying(cents=5)) for c in ("north", "south")
    )
    assert (south.result.rule, north.approve().result.outcome) == ("is_active", "committed")
    assert clubs.rows(payouts.accounts) == []  # even a setting for the session has ended
    cents = text("SELECT cents FROM accounts ORDER BY club")
    assert as_the_team(postgresql_url, lambda c: c.scalars(cents).all()) == [95, 100]


def test_a_body_may_set_its_tenant_itself(clubs):
    def enter(db):
        db.scalar(select(func.set_config("app.club", "north", True)))

    def read(call: payouts.GetAccount, db: Db) -> payouts.Account:
        enter(db)
        return payouts.get_account(call, db)

    def write(call: payouts.Pay, db: Db) -> None:
        enter(db)
        payouts.pay(call, db)

    run = clubs.run(payouts.payout_agent(read=read, write=write), {}, payouts.paying(cents=5))
    assert [each.after for each in run.approve().result.changes] == [{"cents": 95}]
