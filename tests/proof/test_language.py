"""Generated guards: on any input, the translation has to allow for what running them gives."""

import json
from random import Random

import pytest
import z3

from stategate.proof.evaluation import Evaluation
from stategate.proof.names import constant
from stategate.proof.operators import equal
from stategate.proof.solver import Solver
from stategate.proof.terms import Items, Row, no
from stategate.proof.translate import translate
from tests.proof.graphs import HEADER, load

PARTS = """
from itertools import pairwise
RATES = {"a": 1, "b": 3}
class Given(Fact):
    n: int
    cost: Money
    text: str
    day: date
    ns: list[int]
    stock: dict[str, int]
def above(line):
    def test(n): return n > line
    return test
BIG = above(1)
"""
FORMS = {
    "I": "g.n; 2; -1; (I + I); (I - I); (I // 2); (I % 3); len(L); sum(L); max(L); L[I]; L[-1]; "
    "min(L, default=I); len(set(L)); L.count(I); RATES[S]; g.stock.get(S, I); round(D); int(D); "
    "len(S); g.day.month; (I if B else I); sum(g.stock.values()); next((x for x in L if x), I)",
    "D": "g.cost; Decimal('2.50'); (D * 3); (D / 4); (D - I); (D % I); (D // D); "
    "round(D, 1); abs(D)",
    "S": "g.text; 'a'; S.lower(); S.strip(); S[1:]; (S + S); f'{g.text}b'; g.text.split('a')[0]",
    "L": "g.ns; g.ns; [I, I]; L[1:]; L[:I]; (L + L); [x + 1 for x in L if x != I]; sorted(g.ns); "
    "[a - b for a, b in pairwise(g.ns)]; [i + x for i, x in enumerate(L)]",
    "B": "(I < I); (I == I); (D <= D); (S == S); (S in g.stock); (I in L); (L == L); (not B); "
    "(B and B); (B or B); any(x > I for x in L); all(6 // x for x in L); (set(L) <= set(L)); "
    "S.startswith(S); BIG(I); all(a <= b for a, b in zip(L, L)); ((w := g.n) > 0 and w < I)",
}
BODIES = (
    "return B",
    "for v in L:\n  if v == I: continue\n  if v > I: return B\n return B",
    "t = I\n for v in L:\n  t += v\n  if t > I: break\n else:\n  return B\n return t < I",
    "o = []\n for v in L:\n  if v in o: return False\n  o.append(v)\n return len(o) > I",
    "t = 0\n for v in L:\n  if v > t: t = v\n return t == I",
    "try:\n  t = I\n except (KeyError, IndexError):\n  return B\n return t > I",
    "match I:\n  case 0 | 1: return B\n  case t if t > I: return B\n return B",
    "o = g.ns\n o += [I]\n return len(g.ns) > I",
)


def written(chance, form, depth):
    def part(letter):
        options = FORMS[letter].split("; ")
        plain = options[:2] if letter != "B" else options[:4]
        return written(chance, chance.choice(options if depth > 0 else plain), depth - 1)

    padded = f" {form} "
    return "".join(
        part(c) if c in FORMS and not (a.isalpha() or b.isalpha()) else c
        for a, c, b in zip(padded, form, padded[2:], strict=False)
    )


def pinned(symbol, value):
    if isinstance(symbol, Items):
        items = list(value.items() if isinstance(value, dict) else value)
        parts = (pinned(symbol.at(z3.IntVal(n)), each) for n, each in enumerate(items))
        return z3.And(symbol.length == len(items), *parts)
    if isinstance(symbol, Row):
        return z3.And(*map(pinned, symbol.items, value))
    return equal(Evaluation(), symbol, constant(value))


def check_guards(folder, seed, count):
    """How many outcomes the translation also rules out the opposite of."""
    chance, decided = Random(seed), 0
    bodies = [written(chance, chance.choice(BODIES), 2) for _ in range(count)]
    source = "".join(f"def guard{n}(g):\n {body}\n" for n, body in enumerate(bodies))
    module = load(folder, HEADER + PARTS + source)
    for number, body in enumerate(bodies):
        fields = {
            "n": chance.randint(-2, 3),
            "cost": chance.choice(["0.00", "2.50", "3.50", "1.25"]),
            "text": chance.choice(["a", "b", " A", "bab", ""]),
            "day": chance.choice(["2024-02-29", "2100-03-01", "1999-12-31"]),
            "ns": [chance.randint(-1, 3) for _ in range(chance.randrange(4))],
            "stock": {key: chance.randint(0, 3) for key in chance.sample("abc", 2)},
        }
        guard = getattr(module, f"guard{number}")
        try:
            real = guard(module.Given.model_validate_json(json.dumps(fields)))
        except (LookupError, ArithmeticError, ValueError):
            real = None
        given, solver = module.Given.model_validate_json(json.dumps(fields)), Solver()
        record = solver.scope("given").record("", module.Given)
        outcome = translate(guard, {"g": record})
        inputs = z3.And([pinned(record.field(name), getattr(given, name)) for name in fields])
        agrees = z3.And(outcome.yes == (real is True), outcome.no == (real is False))
        claims = [solver.claim(z3.And(inputs, e), [record.scope]) for e in (agrees, no(agrees))]
        assert solver.allows(frozenset(), claims[:1]), (body, fields, real)
        decided += not solver.allows(frozenset(), claims[1:])
    return decided


@pytest.mark.parametrize("seed", range(2))
def test_the_translation_agrees_with_running_the_guard(tmp_path, seed):
    assert check_guards(tmp_path, seed, 10) >= 6
