"""A quick slice of the corpus in benchmarks/policies."""

import pytest

from benchmarks.policies.cases import all_trades
from stategate.proof import check


@pytest.mark.parametrize("case", all_trades()["hotel"].cases, ids=lambda case: case.true.__name__)
def test_the_true_promise_is_proved_and_its_twin_refuted(case):
    assert [each.status for each in check(case.graph()).promises] == ["proved", "refuted"]
