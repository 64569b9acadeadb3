import pytest

from benchmarks.policies.cases import all_trades

CASES = [case for trade in all_trades().values() for case in trade.cases]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.twin.__name__)
def test_the_witness_passes_the_guards_and_breaks_only_the_twin(case):
    for rule in (*case.guards, case.true):
        assert case.trade.holds(rule, case.witness) is True
    assert case.trade.holds(case.twin, case.witness) is False
