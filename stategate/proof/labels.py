"""Texts that are only compared, as ids are. z3 is far quicker if it does not know them as texts."""

import re

import z3  # type: ignore[import-untyped]

from stategate.proof.terms import Formula

_TOKEN = re.compile(r'\|(?:\\.|[^|\\])*\||"(?:[^"]|"")*"|(?<=[\s(])(?:String|str\.len)(?=[\s)])')
_LOOKS_INSIDE = re.compile(r"\((?:str|seq|re)\.(?!len\s)")
_HEAD = """
(declare-sort @Label 0)
(declare-const @text0 @Label)
(declare-fun @further (@Label) Int)
(define-fun @length ((text @Label)) Int (ite (= text @text0) 0 (+ 1 (abs (@further text)))))
"""


def looks_inside(formula: Formula) -> bool:
    return bool(_LOOKS_INSIDE.search(formula.sexpr()))


def with_labels(facts: list[Formula]) -> list[Formula]:
    """Facts that can hold if these can. Only their sameness and length is kept of the texts."""
    printer = z3.SimpleSolver()
    printer.add(facts)
    source = printer.sexpr()
    if "String" not in source or _LOOKS_INSIDE.search(source):
        return facts
    texts, names = {'""': "@text0"}, {"String": "@Label", "str.len": "@length"}

    def renamed(found: re.Match[str]) -> str:
        """Names too, since z3 cannot read all those that it prints."""
        known, kind = (texts, "text") if found[0][0] == '"' else (names, "name")
        return known.setdefault(found[0], f"@{kind}{len(known)}")

    source, head = _TOKEN.sub(renamed, source), _HEAD
    for printed, name in list(texts.items())[1:]:
        length = len(re.sub(r'\\u\{[0-9a-f]+\}|""', " ", printed[1:-1]))
        head += f"(declare-const {name} @Label) (assert (= (@length {name}) {length}))"
    head += f"(assert (distinct {' '.join(texts.values())}))" if len(texts) > 1 else ""
    try:
        return list(z3.parse_smt2_string(head + source))
    except z3.Z3Exception:  # two unknowns of different sorts may have one name
        return facts
