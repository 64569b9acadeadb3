import os

import pytest


@pytest.fixture
def env(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "STATEGATE_")):
            monkeypatch.delenv(name)
    return lambda **values: [monkeypatch.setenv(name, value) for name, value in values.items()]
