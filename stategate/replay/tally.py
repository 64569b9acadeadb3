"""Counts over any number of judgements, in bounded memory."""

from collections import Counter
from dataclasses import asdict
from typing import get_args

from stategate.jsondata import Json
from stategate.replay.evidence import Verdict
from stategate.replay.shadow import SHOWN_PROBLEMS, Judgement
from stategate.replay.transcripts import Problem


class Tally:
    def __init__(self) -> None:
        self.conversations = self.broken = 0
        self.verdicts = dict.fromkeys(get_args(Verdict), 0)
        self._rules: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], Judgement] = {}
        self._budgets: Counter[str] = Counter()
        self._problems: list[Problem] = []

    def add(self, judgement: Judgement) -> None:
        key = judgement.verdict, judgement.rule
        self.verdicts[judgement.verdict] += 1
        self._rules[key] += 1
        self._examples.setdefault(key, judgement)
        if judgement.budget:
            self._budgets[judgement.budget] += 1

    def skip(self, problem: Problem) -> None:
        self.broken += 1
        if len(self._problems) < SHOWN_PROBLEMS:
            self._problems.append(problem)

    def report(self) -> Json:
        order = sorted(self._rules, key=lambda key: (key[0] == "allow", -self._rules[key], key))
        return {
            "conversations": self.conversations,
            "calls": self._rules.total(),
            "verdicts": self.verdicts,
            "rules": [
                {
                    "verdict": verdict,
                    "rule": rule,
                    "calls": self._rules[verdict, rule],
                    "first": asdict(self._examples[verdict, rule]),
                }
                for verdict, rule in order
            ],
            "calls_over_budget": dict(self._budgets),
            "broken": self.broken,
            "problems": [asdict(each) for each in self._problems],
        }
