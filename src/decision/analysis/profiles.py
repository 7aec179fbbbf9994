"""Turning answered rows into a profile of each question: the drift reference, and the traffic that is held to it."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from decision.analysis.outcomes import outcomes_of
from decision.core.answers import Response
from decision.core.compound.act import ActAnswer
from decision.core.compound.multi import MultiAnswer
from decision.core.compound.rank import RankAnswer
from decision.core.profile import Profile
from decision.core.questions import Question
from decision.core.scores import Temperatures, log_probabilities
from decision.runs.run import Run
from decision.support.values import digest

FEWEST_ROWS = 20  # Independent ones. Fewer make no reference, and are not tested.
MOST_ROWS = 5000  # Of the traffic. More would show only shifts that are too small to matter.

_MOST_REFERENCE_ROWS = 2000
_DIGITS = 6


class Reply(NamedTuple):
    """What monitoring keeps of one answer."""

    name: str  # The question's.
    option: str
    probability: float
    unfamiliar: bool
    automated: bool = False


Replies = Mapping[str, Reply]  # By the question's unordered fingerprint.


def replies_of(questions: Mapping[str, Question], response: Response) -> dict[str, Reply]:
    """An act gives its outcome's. A multi gives each tag's, and the set's under its fingerprint. A rank has none."""
    replies: dict[str, Reply] = {}
    for name, answer in response.answers.items():
        if isinstance(answer, MultiAnswer):
            replies |= _tag_replies(name, answer, questions, response.unfamiliar)
        elif not isinstance(answer, RankAnswer):
            question, option = questions[name], answer.option
            if isinstance(answer, ActAnswer):  # Its outcomes may be spelled true and false.
                option = question.option_ids[[*answer.probabilities].index(option)]
            reply = Reply(name, option, answer.probability, name in response.unfamiliar, bool(answer.automate))
            replies[question.unordered_fingerprint] = reply
    return replies


def set_text(tags: Iterable[str]) -> str:
    """Stands for a multi's answer where other questions have an option's id."""
    return json.dumps(sorted(tags), ensure_ascii=False)


def _tag_replies(
    name: str, answer: MultiAnswer, questions: Mapping[str, Question], unfamiliar: Container[str]
) -> dict[str, Reply]:
    replies, certified = {}, answer.certified_tags or {}
    for tag, yes in answer.probabilities.items():
        part, option = f"{name}.{tag}", "yes" if yes >= 0.5 else "no"
        reply = Reply(part, option, max(yes, 1 - yes), part in unfamiliar, tag in certified)
        replies[questions[part].unordered_fingerprint] = reply
    whole, is_unfamiliar = questions[part].whole, any(each.unfamiliar for each in replies.values())
    assert whole
    of_set = Reply(name, set_text(answer.selected), answer.probability, is_unfamiliar, bool(answer.automate))
    return {**replies, whole.fingerprint: of_set}


def profile_of(replies: Sequence[Reply]) -> Profile:
    return Profile(
        name=replies[0].name,
        answers=dict(sorted(Counter(each.option for each in replies).items())),
        unfamiliar=sum(each.unfamiliar for each in replies),
        probabilities=tuple(sorted(round(each.probability, _DIGITS) for each in replies if not each.unfamiliar)),
    )


class Traffic:
    """Takes one row of each group, and of near copies, in flat memory and whatever the rows' order.

    Past ``most`` rows it keeps those with the lowest hashes, which are a random sample.
    """

    def __init__(self, questions: Container[str], most: int = MOST_ROWS) -> None:
        """``questions`` are the unordered fingerprints of those to follow."""
        self._questions, self._most = questions, most
        self._kept: defaultdict[str, dict[str, tuple[str, Reply]]] = defaultdict(dict)  # By question, then by unit.

    def add(self, likeness: str, group: str | None, replies: Replies) -> None:
        unit = likeness if group is None else digest(["group", group])
        for question, reply in replies.items():
            if question in self._questions:
                kept = self._kept[question]
                if unit not in kept or likeness < kept[unit][0]:
                    kept[unit] = likeness, reply
                if len(kept) > 2 * self._most:
                    self._kept[question] = {unit: kept[unit] for unit in self._lowest(kept)}

    def profiles(self) -> dict[str, Profile]:
        """By unordered fingerprint."""
        return {
            question: profile_of(list(dict(kept[unit] for unit in self._lowest(kept)).values()))
            for question, kept in self._kept.items()
        }

    def _lowest(self, units: Collection[str]) -> list[str]:
        return sorted(units)[: self._most]


def drift_reference(run: Run, temperatures: Temperatures) -> dict[str, Profile]:
    """For ``Calibration.drift_reference``, from a random sample of the traffic. Its rows need no labels.

    ``temperatures`` are that calibration's. Rows that are blank, that failed or that were trained on are left out.
    """
    outcomes = outcomes_of(run, [log_probabilities(each.scores, temperatures.of(each.question)) for each in run.blocks])
    answers = zip(outcomes.answer.tolist(), outcomes.probability.tolist(), outcomes.failed.tolist(), strict=True)
    traffic = Traffic({block.question.unordered_fingerprint for block in run.blocks}, _MOST_REFERENCE_ROWS)
    for block in run.blocks:
        question = block.question
        for index, unfamiliar in zip(block.case.tolist(), block.unfamiliar.tolist(), strict=True):
            case, (option, probability, failed) = run.cases[index], next(answers)
            if not (failed or case.blank or case.trained_on):
                reply = Reply(block.name, question.option_ids[option], probability, unfamiliar)
                traffic.add(case.likeness or case.state_hash, case.group, {question.unordered_fingerprint: reply})
    return {question: profile for question, profile in traffic.profiles().items() if profile.rows >= FEWEST_ROWS}
