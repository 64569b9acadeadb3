"""What the user said, as a guard's parameter and as an argument's origin."""

from typing import Annotated

import pytest

from stategate import Always, Answer, Graph, Origin, State, UserWords, Words
from stategate.proof import check
from tests.gate.bank import Opening
from tests.gate.play import Play


class Pick(Answer):
    name: Annotated[str, Origin(UserWords)]


def was_asked_for(words: Words) -> bool:
    return any("please" in each for each in words)


class Picking(Graph):
    input = Opening
    OPEN = State(initial=True)
    DONE = State(final=True)
    pick = OPEN.to(DONE, call=Pick, when=was_asked_for)


def picked(words):
    return Play(Picking, {"words": words}).call("pick", name="liam_25").run


@pytest.mark.parametrize("written", ["liam_25", "**liam_25**", "`liam_25`."])
def test_markdown_around_a_value_does_not_hide_it(written):
    assert picked(f"please take {written}").ended.outcome == "completed"


def test_a_guard_reads_the_users_words():
    assert [denial.rule for denial in picked("take liam_25").denials] == ["was_asked_for"]


def is_curt(words: Words) -> bool:
    return len(words) == 0


def test_no_proof_rests_on_what_the_user_might_say():
    class Promised(Graph):
        OPEN = State(initial=True)
        DONE = State(final=True)
        pick = OPEN.to(DONE, call=Pick, when=was_asked_for)
        promises = (Always("never_spoken_to", Pick, holds=is_curt),)

    [proof] = check(Promised).promises
    assert proof.status != "proved"
