from dataclasses import asdict

import pytest

from samples import blackjack as player
from stategate.testing.bench import Bench
from stategate.testing.scripted import call
from statemachines.blackjack_rules import DECK, is_soft, play, table_move, total
from workflows.blackjack import stages

freehand, worked, checked, blackjack = stages


@pytest.fixture(scope="module")
def bench():
    return Bench()


@pytest.fixture
def flawless(monkeypatch):
    monkeypatch.setattr(player, "WRONG_MOVE", 0)
    monkeypatch.setattr(player, "WRONG_PART", 0)
    return player.script


def test_an_ace_counts_as_eleven_while_it_can():
    hands = (["A", "K"], ["A", "A", "9"], ["A", "6", "Q"], ["J", "Q", "2"])
    assert [(total(hand), is_soft(hand)) for hand in hands] == [
        (21, True), (21, True), (17, False), (22, False),
    ]  # fmt: skip


def test_the_tables_say_what_the_words_say():
    for shows in set(DECK):
        is_strong = shows not in ("2", "3", "4", "5", "6")
        for points, soft in [
            *((n, False) for n in range(4, 22)),
            *((n, True) for n in range(12, 22)),
        ]:
            hits = {
                "basic": points <= 17 if soft else points <= 11 or (points <= 16 and is_strong),
                "cautious": points <= 11,
                "backwards": 15 <= points <= 20,
            }
            assert {name: table_move(name, points, soft, shows) == "hit" for name in hits} == hits


def test_a_round_is_played_by_the_rules():
    game = play("basic", ["10", "3"], ["9", "3"], ["5", "4", "K"])
    assert asdict(game) == {
        "turns": [(13, "hit"), (18, "stand")],
        "player_total": 18,
        "dealer_totals": [12, 16, 26],
        "drawn": 3,
    }
    assert (game.dealer_turn, game.winner) == ("12 hit, 16 hit, 26 bust", "player")
    assert play("backwards", ["K", "Q"], ["9", "7"], ["5", "K"]).winner == "dealer"  # both are bust
    assert play("cautious", ["K", "7"], ["A", "6"], []).winner == "tie"


@pytest.mark.parametrize(("seed", "strategy"), [(0, "basic"), (1, "cautious"), (2, "backwards")])
def test_a_flawless_player_passes_each_stage_with_the_same_hand(bench, flawless, seed, strategy):
    results = [bench.run(s, {"strategy": strategy}, flawless, seed=seed).result for s in stages]
    assert [result.outcome for result in results] == ["completed"] * 4
    assert results[0].output == results[1].output == {"really_right": True}
    assert results[3].output.items() <= results[2].output.items()


@pytest.mark.parametrize(
    ("slip", "rule"),
    [(1, "totals_add_up"), (2, "dealer_keeps_the_rules"), (3, "winner_is_right")],
)
def test_code_catches_what_a_lenient_judge_passes(bench, monkeypatch, slip, rule):
    monkeypatch.setattr(player, "_slips", lambda dice: [n == slip for n in range(4)])
    monkeypatch.setattr(player, "WRONG_VERDICT", 1)
    for stage in (freehand, worked):
        assert bench.run(stage, {}, player.script, seed=1).result.output == {"really_right": False}
    result = bench.run(checked, {}, player.script, seed=1).result
    assert (result.outcome, result.rule, result.spent.strikes) == ("rejected", rule, 2)


def test_a_sensible_game_fails_the_backwards_strategy(bench, flawless, monkeypatch):
    monkeypatch.setattr(player, "play", lambda strategy, *cards: play("cautious", *cards))
    runs = (bench.run(checked, {"strategy": "backwards"}, flawless, seed=n) for n in range(4))
    assert {run.result.rule for run in runs} - {None} == {"moves_follow_the_table"}


def test_a_wrong_move_ends_the_hand_before_a_card_is_drawn(bench):
    run = bench.run(
        blackjack, {"strategy": "cautious"}, lambda _: call("choose", move="hit"), seed=1
    )
    assert (run.result.rule, run.result.state) == ("follows_the_table", "CHOOSE")
    assert run.result.output is None
    assert "to_draw" not in run.model.requests[-1].text
