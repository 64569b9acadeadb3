import json

from samples import word_score as scorer
from stategate.testing.bench import Bench
from stategate.testing.scripted import call, in_order
from workflows.word_score import word_score, word_score_code

TEXT = {"text": "The otter eats seven apples daily."}
SCORES = [6, 8, 7, 16, 32, 38, 36]


def test_code_and_a_flawless_model_agree_with_a_count_by_hand(monkeypatch):
    monkeypatch.setattr(scorer, "SLIP", 0)
    bench = Bench()
    assert bench.run(word_score_code, TEXT, in_order()).result.output == {"true_scores": SCORES}
    assert bench.run(word_score, TEXT, scorer.script).result.output == {"true_scores": SCORES}


def test_one_early_slip_ruins_every_later_score(monkeypatch):
    monkeypatch.setattr(scorer, "SLIP", 0)
    run = Bench().run(
        word_score,
        TEXT,
        lambda turn: scorer.script(turn) if turn.number else call("score", score=5),
    )
    assert (run.result.outcome, run.result.rule) == ("rejected", "scores_are_right")
    assert json.dumps([5, 7, 6, 15, 30, 36, 34]) in run.result.reason
