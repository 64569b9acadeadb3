"""A running score over seven rules: by the model, one rule a turn, or by code."""

from typing import Annotated

from pydantic import Field

from stategate import Answer, Fact, Graph, Read, State

RULE_COUNT = 7


class Sentence(Fact):
    text: Annotated[str, Field(max_length=300)] = ""  # without one, the seed makes one up


class Sheet(Fact):
    text: str
    scores: list[int]  # after each rule so far
    next_rule: str


class Tally(Fact):
    true_scores: list[int]


class Begin(Read[Sheet]):
    """Lay out the text and the first rule."""


class Note(Read[Sheet]):
    """Write the model's score down, and lay out the next rule."""


class Count(Read[Tally]):
    """Apply all seven rules."""


class Score(Answer):
    """The score after next_rule."""

    score: Annotated[int, Field(ge=-9999, le=9999)]


def has_rules_left(sheet: Sheet) -> bool:
    return len(sheet.scores) < RULE_COUNT


def scores_are_right(sheet: Sheet, tally: Tally) -> bool:
    return sheet.scores == tally.true_scores


class ByModelGraph(Graph):
    """Nothing is checked until the end, so each score builds on any slip before it."""

    input = Sentence

    BEGIN = State(initial=True)
    SCORE = State(tries=2)
    NOTE = State()
    NEXT = State()
    CHECK = State()
    DONE = State(final=True, output=Tally)

    begin = BEGIN.to(SCORE, run=Begin)
    score = SCORE.to(NOTE, call=Score)
    note = NOTE.to(NEXT, run=Note)
    go_on = NEXT.to(SCORE, when=has_rules_left, loop=True)
    count = NEXT.to(CHECK, run=Count, otherwise=True)
    check = CHECK.to(DONE, when=scores_are_right)


class ByCodeGraph(Graph):
    input = Sentence

    COUNT = State(initial=True)
    DONE = State(final=True, output=Tally)

    count = COUNT.to(DONE, run=Count)
