"""Real servers for the whole suite. Each test process starts its own, on first use."""

import gc
import logging
import os
from collections import Counter

import pytest
import structlog
from hypothesis import HealthCheck, settings

from benchmarks.postgres import PostgresServer
from stategate.local import TemporalServer
from stategate.testing.bench import Bench
from tests.world import world_on

settings.register_profile(
    "stategate",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("stategate")
gc.set_threshold(200_000)  # collecting is dear in a process that has imported every test


# These take long for their few tests. Begun last, they would leave the other processes idle.
SLOW_FILES = (
    "test_random_graphs",
    "test_deploys",
    "test_unruly",
    "test_chaos",
    "test_temporal",
    "test_demo",
    "test_plugin",
)


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        sizes = Counter(item.path for item in items)
        items.sort(key=lambda item: (item.path.stem not in SLOW_FILES, -sizes[item.path]))


def clear_settings(patch):
    for name in list(os.environ):
        is_setting = name.startswith(("STATEGATE_", "OPENAI_", "TEMPORAL_", "OTEL_"))
        if is_setting and not name.startswith("STATEGATE_RECORD"):
            patch.delenv(name)
    patch.setenv("STATEGATE_EMBEDDINGS", "none")  # or an agent with memory would fetch a model


@pytest.fixture(scope="session", autouse=True)
def _no_settings_for_wider_fixtures():
    with pytest.MonkeyPatch.context() as patch:
        clear_settings(patch)
        yield


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    """No test reaches the developer's own model, database or cluster."""
    clear_settings(monkeypatch)


@pytest.fixture(autouse=True)
def _logging_as_it_was():
    """A command that runs in this process sets up logging for all of it."""
    root, config = logging.getLogger(), structlog.get_config()
    level = root.level
    yield
    structlog.configure(**config)
    root.setLevel(level)
    for handler in root.handlers[:]:
        if isinstance(handler.formatter, structlog.stdlib.ProcessorFormatter):
            root.removeHandler(handler)


@pytest.fixture(scope="session")
def temporal():
    with TemporalServer() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer(fsync=False) as server:
        yield server


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.fixture
def postgresql_url(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """An empty database of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def world(temporal, sqlite_url):
    async with world_on(temporal, sqlite_url) as made:
        yield made


@pytest.fixture
async def any_world(temporal, database_url):
    """A world on each kind of database."""
    async with world_on(temporal, database_url) as made:
        yield made


@pytest.fixture
def any_bench(database_url):
    """A bench on each kind of database."""
    made = Bench(database_url)
    yield made
    made.database.close()
