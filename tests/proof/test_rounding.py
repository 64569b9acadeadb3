import decimal
from decimal import Decimal

import pytest
import z3

from stategate.proof.numeric import to_whole

MODES = ["DOWN", "UP", "HALF_UP", "HALF_DOWN", "HALF_EVEN", "FLOOR", "CEILING"]


@pytest.mark.parametrize("mode", [getattr(decimal, f"ROUND_{each}") for each in MODES])
def test_it_rounds_as_decimal_does(mode):
    count, real = z3.Int("count"), z3.Real("real")
    ratio = z3.If(count > 3, z3.ToReal(count) / 4, z3.ToReal(count) * z3.Q(3, 10) + z3.Q(1, 5))
    rounded = to_whole(ratio, mode), to_whole(real, mode)
    for n in range(-12, 15):
        exact = Decimal(n) / 4 if n > 3 else n * Decimal("0.3") + Decimal("0.2")
        given = (count, z3.IntVal(n)), (real, z3.RealVal(str(exact)))
        found = {z3.simplify(z3.substitute(each, *given)).as_long() for each in rounded}
        assert found == {exact.to_integral_value(mode)}
