"""A faulty agent is refused before any run, with the place and the fix."""

import dataclasses
from decimal import Decimal

import pytest

from stategate import Agent, Budget, Db, DefinitionError, Model, SetupError, Toolbox
from stategate.deploying import deploy
from stategate.storage import Database
from stategate.testing.scripted import InProcessModel
from tests.wallet import GetBalance, Mail, Spend, wallet_agent


def deployed(*agents, model=None):
    database = Database("sqlite://")
    database.migrate(*(agent.tools.metadata for agent in agents))
    return deploy(agents, database, model=model or InProcessModel(lambda _: "Hi"))


def no_db(call: Spend) -> None: ...
def effect_with_db(call: Mail, db: Db) -> None: ...
def untyped(call): ...
def stranger(call: Spend, count: int) -> None: ...
async def in_transaction(call: GetBalance, db: Db) -> None: ...


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        (no_db, "add a Db or a Session"),
        (effect_with_db, "gets no Db"),
        (untyped, "annotate its first parameter"),
        (stranger, "annotate 'count'"),
        (in_transaction, "cannot be async"),
    ],
)
def test_a_faulty_body(body, fix):
    tools = Toolbox()
    with pytest.raises(DefinitionError, match=rf"test_definitions.py:\d+.*{fix}"):
        tools.body(body) and deployed(wallet_agent(tools=tools))


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"tools": Toolbox()}, r"get_balance has no body: add @tools.body"),
        ({"name": "a b"}, "workflow type"),
        ({"models": {"NOWHERE": "fast"}}, "not a state"),
    ],
)
def test_a_faulty_agent(options, fix):
    with pytest.raises(DefinitionError, match=fix):
        deployed(wallet_agent(**options))


def test_two_agents_of_one_name():
    with pytest.raises(DefinitionError, match="two agents"):
        deployed(wallet_agent(), wallet_agent())


def test_a_model_with_no_price_is_refused_while_a_cost_limit_is_set():
    unpriced, agent = Model("home-made", "http://127.0.0.1:9/v1"), wallet_agent()
    assert isinstance(deployed(agent, model=unpriced).agent("wallet"), Agent)
    with pytest.raises(SetupError, match="STATEGATE_MODEL_PRICE"):
        deployed(dataclasses.replace(agent, budget=Budget(cost=Decimal(1))), model=unpriced)


def test_with_a_model_half_set_the_worker_says_what_to_set(monkeypatch):
    database = Database("sqlite://")
    database.migrate(wallet_agent().tools.metadata)
    assert not deploy([wallet_agent()], database).has_models
    monkeypatch.setenv("STATEGATE_MODEL_PRICE", "0")
    with pytest.raises(SetupError, match="STATEGATE_MODEL"):
        deploy([wallet_agent()], database)
