"""Blackjack's last stage: the model only picks the move, and code does all the rest."""

from stategate import Answer, Fact, Graph, Read, State
from statemachines.blackjack_rules import BEST, Card, Move, StrategyName, Winner, table_move


class Seat(Fact):
    strategy: StrategyName = "basic"


class Hand(Fact):
    rule: str
    cards: list[Card]
    total: int
    soft: bool
    dealer_shows: Card


class Showdown(Fact):
    player_total: int
    dealer_turn: str
    winner: Winner


class Deal(Read[Hand]):
    """Shuffle by the unit's seed, and deal."""


class Draw(Read[Hand]):
    """Give the player the next card."""


class Settle(Read[Showdown]):
    """Play the dealer's turn, and name the winner."""


class Choose(Answer):
    """Your move."""

    move: Move


def follows_the_table(call: Choose, hand: Hand, seat: Seat) -> bool:
    return call.move == table_move(seat.strategy, hand.total, hand.soft, hand.dealer_shows)


def chose_to_hit(choice: Choose) -> bool:
    return choice.move == "hit"


def is_alive(hand: Hand) -> bool:
    return hand.total <= BEST


class BlackjackGraph(Graph):
    input = Seat

    DEAL = State(initial=True)
    CHOOSE = State(tries=1)  # of two moves, a second guess would be right by elimination
    APPLY = State()
    COUNT = State()
    DONE = State(final=True, output=Showdown)

    deal = DEAL.to(CHOOSE, run=Deal)
    choose = CHOOSE.to(APPLY, call=Choose, when=follows_the_table)
    hit = APPLY.to(COUNT, run=Draw, when=chose_to_hit)
    stand = APPLY.to(DONE, run=Settle, otherwise=True)
    play_on = COUNT.to(CHOOSE, when=is_alive, loop=True)
    bust = COUNT.to(DONE, run=Settle, otherwise=True)
