import sys

import pytest


@pytest.fixture(autouse=True)
def forget_the_cases():
    """The prover reads all loaded code to see whether a constant stays."""
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if name.startswith("proof_case_"):
            del sys.modules[name]
