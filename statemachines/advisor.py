"""All that the advisor agent may do. It has no tool that trades, or that changes anything."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from stategate import (
    Answer,
    Bound,
    Commit,
    Confirmation,
    Effect,
    Entity,
    Fact,
    Graph,
    Id,
    Money,
    Never,
    NeverOffered,
    Owner,
    Read,
    State,
    UserWords,
    Write,
    correctable,
)

Risk = Literal["cautious", "balanced", "adventurous"]
AssetClass = Literal["equity", "bond", "cash", "other"]
Action = Literal["reduce", "increase", "replace"]
Rule = Literal["allocation", "concentration", "fee"]
Percent = Annotated[Money, Field(le=100)]
FileName = Annotated[str, Field(max_length=120, pattern=r"^[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*$")]


class AdviceRequest(Fact):
    investor_id: Annotated[Id, Entity("investor"), Owner]
    portfolio: FileName  # in the investor's own folder
    risk: Risk | None = None  # this and the goal are remembered
    goal: Annotated[str | None, Field(max_length=1000), UserWords] = None


class Idea(Fact):
    subject: Id  # an asset class, or the id that code gave a holding
    action: Action


class Rejected(Fact):
    ideas: tuple[Idea, ...]


class Finding(Idea):
    """A suitability rule that the portfolio breaks. Moving `amount` would mend it."""

    rule: Rule
    percent: Percent
    limit: Percent
    amount: Money


class Figures(Fact):
    """All that the model learns of a portfolio. None of it is text from the file."""

    risk: Risk
    total: Money
    allocation: dict[AssetClass, Percent]
    largest_holding_percent: Percent
    yearly_fees: Money
    percent_with_unknown_fee: Percent
    findings: tuple[Finding, ...]


class Review(Fact):
    """For the investor: `report` puts the figures in words, with the holdings' names."""

    notice: str
    report: tuple[str, ...]
    figures: Figures


class RecallRejections(Read[Rejected]):
    """Recall what the investor has turned down."""

    untrusted = True
    hidden = True


class ReviewPortfolio(Read[Review]):
    """Read the file, work out the figures, and apply the suitability rules."""

    untrusted = True
    hidden = True

    portfolio: Annotated[FileName, Bound(AdviceRequest, "portfolio")]


class ShowFigures(Read[Figures]):
    """Give the model the figures, without the findings whose remedy was turned down."""


class Recommendation(Idea):
    amount: Annotated[Money, Field(gt=0)]
    reason: Annotated[str, Field(min_length=1, max_length=300)]


class Recommend(Answer):
    """Put recommendations to the investor, each for one of the findings."""

    reads_as = "Send the investor these recommendations"

    notice: Annotated[str, Bound(Review, "notice")]
    recommendations: Annotated[tuple[Recommendation, ...], Field(min_length=1, max_length=5)]
    report: Annotated[tuple[str, ...], Bound(Review, "report")]


def has_findings(figures: Figures) -> bool:
    return len(figures.findings) > 0


def is_same(one: Idea, other: Idea) -> bool:
    return one.subject == other.subject and one.action == other.action


@correctable
def was_not_rejected(call: Recommend, rejected: Rejected) -> bool:
    """The investor has turned one of these down before."""
    return not any(is_same(r, idea) for r in call.recommendations for idea in rejected.ideas)


@correctable
def follows_the_findings(call: Recommend, figures: Figures) -> bool:
    """Each needs the subject and the action of a finding, and at most that finding's amount."""
    return all(
        any(is_same(r, finding) and r.amount <= finding.amount for finding in figures.findings)
        for r in call.recommendations
    )


@correctable
def names_each_subject_once(call: Recommend) -> bool:
    """Give one recommendation for a subject."""
    return len({each.subject for each in call.recommendations}) == len(call.recommendations)


@correctable
def reasons_state_no_figure(call: Recommend) -> bool:
    """Write no digits in a reason: the investor is shown the verified figures."""
    return not any(letter.isnumeric() for each in call.recommendations for letter in each.reason)


SOUND = (was_not_rejected, follows_the_findings, names_each_subject_once, reasons_state_no_figure)


class AdvisorGraph(Graph):
    input = AdviceRequest

    REQUESTED = State(initial=True)
    RECALLED = State()
    REVIEWED = State()
    FIGURED = State()
    RECOMMENDING = State()
    ACCEPTED = State(final=True)
    AWAITING_INVESTOR = Confirmation(then=ACCEPTED, expires=timedelta(days=7))
    NOTHING_TO_RECOMMEND = State(final=True, output=Review)

    recall = REQUESTED.to(RECALLED, run=RecallRejections)
    review = RECALLED.to(REVIEWED, run=ReviewPortfolio)
    show = REVIEWED.to(FIGURED, run=ShowFigures)
    consult = FIGURED.to(RECOMMENDING, when=has_findings)
    conclude = FIGURED.to(NOTHING_TO_RECOMMEND, otherwise=True)
    recommend = RECOMMENDING.to(ACCEPTED, call=Recommend, when=SOUND, review=AWAITING_INVESTOR)
    revise = AWAITING_INVESTOR.to(RECOMMENDING, loop=True)

    promises = (
        Never("never_trades_or_writes", [Write, Effect, Commit]),
        Never(
            "figures_and_rejections_come_first",
            Recommend,
            before=[RecallRejections, ReviewPortfolio, ShowFigures],
        ),
        NeverOffered("the_model_never_opens_a_file", ReviewPortfolio, during=RECOMMENDING),
        Never("the_investor_is_asked_first", ACCEPTED, before=AWAITING_INVESTOR),
    )
