"""Whether the order of the options decides the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from decision.analysis.outcomes import outcomes_of
from decision.core.decider import Decider
from decision.core.questions import Question
from decision.core.scores import log_probabilities
from decision.core.seams import Scored
from decision.datasets.cases import Case
from decision.jobs.journal import Journal
from decision.jobs.scoring import Scoring
from decision.runs.run import OrderSensitivity, Run
from decision.support.progress import Report


def order_sensitivity(
    decider: Decider, cases: Sequence[Case], run: Run, journal: Journal | None = None, report: Report | None = None
) -> OrderSensitivity:
    """Ask the run's choices again with every option in another place, and count the answers that change."""
    # A head never reads the options, so their order cannot change its answer.
    lettered = (
        block.question
        for block in run.blocks
        if block.question.fingerprint not in decider.scorer.info.questions_with_heads
    )
    reordered = {question.fingerprint: _reordered(question) for question in lettered if _has_order(question)}
    outcomes = outcomes_of(run)
    answered = outcomes.take(~outcomes.failed)
    first: dict[int, dict[str, str]] = {}  # The option that was chosen, by case and question name.
    for index, case, answer in zip(answered.block, answered.case.tolist(), answered.answer, strict=True):
        if (block := run.blocks[index]).question.fingerprint in reordered:
            first.setdefault(case, {})[block.name] = block.question.option_ids[answer]

    def questions(case: int) -> dict[str, Question]:
        return {name: reordered[cases[case].request.questions[name].fingerprint] for name in first[case]}

    done, flipped = 0, []
    for window in Scoring(decider, journal).windows(first, lambda at: cases[at].request.asking(questions(at))):
        for case, scored in window:
            if isinstance(scored, Scored):
                for name, question in questions(case).items():
                    temperature = run.temperatures.of(cases[case].request.questions[name])
                    answer = log_probabilities(scored.scores[name], temperature).argmax()
                    flipped.append(question.option_ids[answer] != first[case][name])
        done += len(window)
        if report:
            report(done, len(first))
    return OrderSensitivity(decisions=len(flipped), flips=sum(flipped))


def _has_order(question: Question) -> bool:
    """A noul's two sides and a score's levels have a fixed order."""
    return question.type == "choice" and len(question.options) > 1


def _reordered(question: Question) -> Question:
    # Reversed, because a cyclic shift is one of the orders that --rotations already averages over.
    options = list(reversed(question.options))
    if len(options) % 2:
        middle = len(options) // 2
        options[0], options[middle] = options[middle], options[0]
    assert isinstance(question.criteria, Mapping)  # As written, since some formats do not strip descriptions.
    return replace(question, criteria={o.id: question.criteria[o.id] for o in options})
