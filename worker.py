"""Runs the agents against the configured Temporal, model and database."""

from stategate import serve
from workflows.advisor import advisor
from workflows.blackjack import stages
from workflows.card_refund import card_refund
from workflows.payment import instant_payment, payment
from workflows.refund import refund
from workflows.triage import triage
from workflows.word_score import word_score, word_score_code

agents = [
    refund,
    payment,
    instant_payment,
    card_refund,
    triage,
    advisor,
    *stages,
    word_score,
    word_score_code,
]

if __name__ == "__main__":
    serve(agents)
