import re

import pytest
import z3

from stategate.proof.patterns import fits
from stategate.proof.terms import text

TEXTS = ["", "a", "A", "ab", "aa", "b\na\n", "a\n", "a\nb", "ba", "\u212a", "٣", "1.5", "\\", "\0"]


@pytest.mark.parametrize(
    "source",
    [
        *("", "a", "^a$", "(?m)^a$", r"a\Z", "^a|b$", "(?i)[ak]", "(?i)k", "(?i:a)b?", r"(a)\1"),
        *(r"\d+(\.\d)?", r"[^a]\\*", "(?s)a.b", "(?<=b)a", "a(?=b)", "(?:ab){0}a{1,2}?", "a++"),
    ],
)
def test_every_text_with_a_match_fits(source):
    pattern = re.compile(source)
    methods = ("match", "fullmatch", "search")
    found = [(name, each) for name in methods for each in TEXTS if getattr(pattern, name)(each)]
    subject = z3.String("subject")
    forms = {name: fits(pattern, name, subject) for name in methods}
    assert found
    for name, each in found:
        assert z3.is_true(z3.simplify(z3.substitute(forms[name], (subject, text(each))))), each
