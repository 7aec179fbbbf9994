"""Scoring requests that hold compound questions, of which only a ``rank`` takes more than its parts do.

An encoder reads each candidate beside the state. A language model is asked as basal asks: the candidates are listed
in the state with a yes or no for each, and then it chooses among the best. Every literal here is basal's.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import TypeAlias

import numpy as np

from decision.core.compound.rank import DEFAULT_CHUNK, SLOT, Candidates, Rank, refuse_ranks
from decision.core.questions import Choice, Noul, as_text
from decision.core.requests import Request
from decision.core.scores import Floats, Round, Scores, Temperatures, log_probabilities
from decision.core.seams import Scored, Scorer, ScorerInfo
from decision.support.errors import DecisionError, InputError, LimitError, or_raise

Result: TypeAlias = Scored | DecisionError
Steps: TypeAlias = Generator[list[Request], list[Result], Scores]  # It yields requests, and is sent their results.


def without_ranks(request: Request) -> Request:
    return request.asking({name: each for name, each in request.questions.items() if not isinstance(each, Candidates)})


def check_compounds(request: Request, *, cascade: bool, automate: bool) -> None:
    """Refuse those that cannot be answered. It needs no model. ``automate`` is whether an error level is in force."""
    for name, question in request.questions.items():
        if question.whole and (error := question.whole.obstacle(automate=automate)):
            raise error.under("questions", name)
    if request.images:
        refuse_ranks(request.questions, "a request with images or audio")
    if cascade:
        refuse_ranks(request.questions, "a cascade")


def score_compounds(
    scorer: Scorer, temperatures: Temperatures, requests: Sequence[Request], *, automate: bool
) -> list[Result]:
    """Round by round, what every request still has to ask goes to the scorer together."""
    jobs = {index: _steps(request, scorer.info, temperatures, automate) for index, request in enumerate(requests)}
    answered: dict[int, list[Result]] = {}
    results: dict[int, Result] = {}
    while len(results) < len(jobs):
        asked = {}
        for index in (each for each in jobs if each not in results):
            try:
                asked[index] = jobs[index].send(answered[index]) if index in answered else next(jobs[index])
            except StopIteration as done:
                results[index] = done.value
            except DecisionError as error:
                results[index] = error
        found = iter(scorer.score_or_refuse([request for each in asked.values() for request in each]))
        answered = {index: list(islice(found, len(each))) for index, each in asked.items()}
    return [results[index] for index in jobs]


def for_counting(request: Request, info: ScorerInfo) -> list[Request]:
    """For a request of one question, some with about the tokens that it costs. A list is read once for all in it."""
    ranks = [each.rank for each in request.questions.values() if isinstance(each, Candidates)]
    if info.relevance or not ranks:
        return [request]
    lists = [_screen(request, rank, each) for rank in ranks for each in _lists(rank, rank.chunk or DEFAULT_CHUNK)]
    return [each.asking({"0": each.questions["0"]}) for each in lists]


def _steps(
    request: Request, info: ScorerInfo, temperatures: Temperatures, automate: bool
) -> Generator[list[Request], list[Result], Scored]:
    check_compounds(request, cascade=bool(info.members), automate=automate)
    rest = request if info.relevance else without_ranks(request)
    whole = or_raise((yield [rest])[0]) if rest.questions else Scored({}, 0)
    scores, spent = dict(whole.scores), [whole]
    for name, question in request.questions.items():
        if not isinstance(question, Candidates):
            continue
        if info.relevance:
            scores[name] = Scores(info.relevance(scores[name].logits))
            continue
        try:
            scores[name] = yield from _ranked(request, question.rank, temperatures, spent)
        except DecisionError as error:  # Its path may name one of the questions that are made here.
            path = () if error.path[:1] == ("questions",) else error.path
            raise type(error)(error.message, ("questions", name, *path)) from None
    warnings = {warning.code: warning for each in spent for warning in each.warnings}
    tokens = sum(each.input_tokens for each in spent)
    return replace(whole, scores=scores, input_tokens=tokens, warnings=tuple(warnings.values()))


def _ranked(request: Request, rank: Rank, temperatures: Temperatures, spent: list[Scored]) -> Steps:
    """``spent`` gains every result that went into it."""
    lists = _lists(rank, rank.chunk or len(rank.entries))
    found = yield _screens(request, rank, lists)
    if not rank.chunk and isinstance(found[0], LimitError) and len(rank.entries) > DEFAULT_CHUNK:
        found = yield _screens(request, rank, lists := _lists(rank, DEFAULT_CHUNK))
    if any(isinstance(each, LimitError) for each in found):
        raise LimitError(f"a list of {max(map(len, lists))} is too long for the model. Set it lower.", ("chunk",))
    screens = [or_raise(each) for each in found]
    spent += screens
    log_odds = np.array([each.logits[0] - each.logits[1] for screen in screens for each in screen.scores.values()])
    _, score = rank.screened(log_odds / temperatures.of(Noul()))
    best = np.sort(np.argsort(-score, kind="stable")[: rank.top if len(score) > 1 else 0])
    logits: Floats = np.zeros(0)
    if len(best):
        shown = lists[0] if len(lists) == 1 and rank.choice_context != "shortlist" else best.tolist()
        asked = rank.choice_instructions or f"Which {rank.label.lower()} is the best match?"
        choice = Choice(instructions=asked, criteria=[f"{rank.label} {shown.index(at) + 1}" for at in best.tolist()])
        spent.append(or_raise((yield [Request(_state(request, rank, shown), {"best": choice})])[0]))
        logits = log_probabilities(spent[-1].scores["best"])
    return Scores(logits, (Round(log_odds, tuple(map(len, lists)), best),))


def _lists(rank: Rank, size: int) -> list[list[int]]:
    """The candidates' indices, in order. Neighbours of one group stay together if they fit in a list."""
    lists: list[list[int]] = [[]]
    for _, neighbours in groupby(range(len(rank.entries)), lambda at: rank.entries[at].get("group", at)):
        members = list(neighbours)
        if len(members) <= size < len(lists[-1]) + len(members):
            lists.append([])
        for at in members:
            if len(lists[-1]) == size:
                lists.append([])
            lists[-1].append(at)
    return lists


def _screens(request: Request, rank: Rank, lists: Sequence[Sequence[int]]) -> list[Request]:
    if rank.choice_context == "screen" and rank.top and len(lists) > 1:
        raise InputError(f"'screen' needs one list, and these make {len(lists)}. Raise chunk.", ("choice_context",))
    return [_screen(request, rank, each) for each in lists]


def _screen(request: Request, rank: Rank, shown: Sequence[int]) -> Request:
    asked = (str(rank.instructions).replace(SLOT, f"{rank.label} {at + 1}") for at in range(len(shown)))
    return Request(_state(request, rank, shown), {str(at): Noul(instructions=text) for at, text in enumerate(asked)})


def _state(request: Request, rank: Rank, shown: Sequence[int]) -> str:
    lines, group = [f"{rank.list_title}:"] if rank.list_title else [], None
    for number, entry in enumerate((rank.entries[at] for at in shown), 1):
        if entry.get("group") not in (None, group):
            lines.append(f"[{entry['group']}]")
        group = entry.get("group")
        lines.append(f"{rank.label} {number}: " + "\n  ".join(entry["text"].splitlines()))
    both = [as_text(request.state), "\n".join(lines)]
    return "\n\n".join(filter(None, both if rank.order == "state_first" else both[::-1]))
