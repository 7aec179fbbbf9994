"""The scorer of a trained folder, or of a model under ``--adapter``."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from decision.core.answers import Notice
from decision.core.provenance import Provenance
from decision.core.questions import Question, option_places
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.seams import Hidden, Scored, Scorer, ScorerInfo
from decision.scorers.encoders import UNFAMILIAR
from decision.scorers.heads import Heads, StateReader
from decision.support.errors import DecisionError, quote


class AdaptedScorer(Scorer):
    """A scorer under an adapter. Questions with a head go to it, and the rest to the model itself."""

    def __init__(self, base: Scorer, info: ScorerInfo, provenance: Callable[[], Provenance], heads: Heads) -> None:
        """``info`` is the base's, with what the adapter's folder says of its training."""
        self.base = base
        self._provenance = provenance
        self._heads = {fingerprint: head for fingerprint, (_, head) in heads.items()}
        self._trained_names = {name for name, _ in heads.values()}
        own = info.temperatures  # These were fitted to the model's own answers, so no head gets them.
        temperatures = replace(own, by_question={**own.by_question, **dict.fromkeys(heads, 1.0)})
        self.info = replace(info, temperatures=temperatures, questions_with_heads=frozenset(heads))

    @cached_property
    def provenance(self) -> Provenance:
        return self._provenance()

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        if not self._heads:
            return self.base.score(requests)
        rests = [self._without_heads(request) for request in requests]
        from_base = iter(self.base.score(left) if (left := [rest for rest in rests if rest.questions]) else ())
        return [
            self._joined(request, rest, [*parts, next(from_base)] if rest.questions else parts)
            for request, rest, parts in zip(requests, rests, self._score_heads(requests), strict=True)
        ]

    def image_obstacle(self) -> str | None:
        return self.base.image_obstacle()

    def prompt_tokens(self, request: Request) -> list[int]:
        rest = self._without_heads(request)
        counts = [*self.base.prompt_tokens(rest)] if rest.questions else []
        if trained := [each for each in map(self._as_trained, request.questions.values()) if each]:
            reader = StateReader.of(self.base)
            counts += reader.count_tokens(request, [(each, self._heads[each.fingerprint].layer) for each in trained])
        return counts

    def letter_mass(self, requests: Sequence[Request]) -> list[float]:
        return self.base.letter_mass([rest for rest in map(self._without_heads, requests) if rest.questions])

    def is_alive(self) -> bool:
        return self.base.is_alive()

    def close(self) -> None:
        self.base.close()

    def _as_trained(self, question: Question) -> Question | None:
        """The question with its options in its head's order, or None where it has no head."""
        if question.fingerprint in self._heads:
            return question
        return self.info.trained_questions.get(question.unordered_fingerprint)

    def _without_heads(self, request: Request) -> Request:
        return request.asking({name: q for name, q in request.questions.items() if self._as_trained(q) is None})

    def _score_heads(self, requests: Sequence[Request]) -> list[list[Scored | DecisionError]]:
        """For each request, a result for each of its questions that has a head."""
        asked = [
            (index, name, trained)
            for index, request in enumerate(requests)
            for name, question in request.questions.items()
            if (trained := self._as_trained(question))
        ]
        wanted = [(requests[index], q, self._heads[q.fingerprint].layer) for index, _, q in asked]
        results: list[list[Scored | DecisionError]] = [[] for _ in requests]
        by_head: defaultdict[str, list[tuple[int, str, Question, Hidden]]] = defaultdict(list)
        for (index, name, trained), reading in zip(asked, StateReader.of(self.base).read(wanted), strict=True):
            if isinstance(reading, DecisionError):
                results[index].append(reading if reading.path else reading.under("questions", name))
            else:
                by_head[trained.fingerprint].append((index, name, trained, reading))
        for fingerprint, rows in by_head.items():
            logits, unfamiliar = self._heads[fingerprint].answer(np.concatenate([row[-1].states for row in rows]))
            for (index, name, trained, reading), own, far in zip(
                rows, logits.astype(np.float64), unfamiliar.tolist(), strict=True
            ):
                question = requests[index].questions[name]
                scores = {name: Scores(own if question is trained else own[option_places(question, trained)])}
                warnings = (*reading.warnings, UNFAMILIAR) if far else reading.warnings
                results[index].append(Scored(scores, reading.tokens, warnings, frozenset([name] if far else [])))
        return results

    def _joined(
        self, request: Request, rest: Request, results: Sequence[Scored | DecisionError]
    ) -> Scored | DecisionError:
        """``rest`` asks those of the request's questions that have no head."""
        if len(results) == 1 and not rest.questions:
            return results[0]
        if error := next((each for each in results if isinstance(each, DecisionError)), None):
            return error
        parts = [each for each in results if isinstance(each, Scored)]
        scores = {name: each for part in parts for name, each in part.scores.items()}
        warnings = {warning.code: warning for part in parts for warning in part.warnings}
        if changed := sorted(self._trained_names & rest.questions.keys()):
            message = f"the question {quote(changed[0])} differs from the one that its head was trained on"
            warnings["no_head"] = Notice("no_head", f"{message}, so the head was not used. Restore it, or train again.")
        return Scored(
            {name: scores[name] for name in request.questions},
            sum(part.input_tokens for part in parts),
            tuple(warnings.values()),
            frozenset(name for part in parts for name in part.unfamiliar),
        )
