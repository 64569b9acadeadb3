import pytest
import z3

from stategate.proof.labels import with_labels
from stategate.proof.terms import text

TEXTS = ["", "A", "\\u{41}", "\\", '"', '""', "|", "é", "\U0001f600", "\n", " String ", "a|b"]


def may_hold(*facts):
    solver = z3.SimpleSolver()
    solver.add(labelled := with_labels(list(facts)))
    assert "@Label" in solver.sexpr(), labelled
    return solver.check() == z3.sat


@pytest.mark.parametrize("plain", TEXTS, ids=ascii)
def test_a_label_keeps_the_sameness_and_the_length_of_its_text(plain):
    given = z3.String('a/b|0 "String"')
    others = [given != text(each) for each in TEXTS if each != plain]
    assert may_hold(given == text(plain), z3.Length(given) == len(plain), *others)
    assert not may_hold(given == text(plain), z3.Length(given) != len(plain))
    assert not may_hold(given == text(plain), given == text("other"))
