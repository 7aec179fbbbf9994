"""The scorer that ``--adapter`` gives."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from decision.core.answers import Notice
from decision.core.provenance import Provenance
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.seams import Scored, Scorer
from decision.core.state_recipe import StateRecipe
from decision.scorers.heads import Heads, StateReader
from decision.support.errors import DecisionError, quote

_UNFAMILIAR = Notice("unfamiliar", "the state is unlike the rows that the head was trained on. Its answer is a guess.")


class AdaptedScorer(Scorer):
    """A scorer under an adapter. Questions with a head, found by fingerprint, go to it, and the rest to the letters."""

    def __init__(
        self,
        base: Scorer,
        provenance: Callable[[], Provenance],
        trained_on: frozenset[str],
        heads: Heads,
        state_recipe: StateRecipe | None,
    ) -> None:
        self.base = base
        self._provenance = provenance
        self._heads = {fingerprint: head for fingerprint, (_, head) in heads.items()}
        self._trained_names = {name for name, _ in heads.values()}
        own = base.info.temperatures  # These were fitted to the letters, so no head gets them.
        temperatures = replace(own, by_question={**own.by_question, **dict.fromkeys(heads, 1.0)})
        self.info = replace(
            base.info,
            temperatures=temperatures,
            questions_with_heads=frozenset(heads),
            trained_on=trained_on,
            state_recipe=state_recipe,
        )

    @cached_property
    def provenance(self) -> Provenance:
        return self._provenance()

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        if not self._heads:
            return self.base.score(requests)
        rests = [self._without_heads(request) for request in requests]
        from_letters = iter(self.base.score([rest for rest in rests if rest.questions]))
        from_heads = self._score_heads(requests)
        return [
            self._joined(request, [*parts, *([next(from_letters)] if rest.questions else [])])
            for request, rest, parts in zip(requests, rests, from_heads, strict=True)
        ]

    def image_obstacle(self) -> str | None:
        return self.base.image_obstacle()

    def prompt_tokens(self, request: Request) -> list[int]:
        rest = self._without_heads(request)
        counts = self.base.prompt_tokens(rest) if rest.questions else []
        if with_heads := [q for q in request.questions.values() if q.fingerprint in self._heads]:
            reader = StateReader.of(self.base)
            prompts = [reader.prompt(request, q, self._heads[q.fingerprint].layer) for q in with_heads]
            counts = [*counts, *reader.count_tokens(prompts)]
        return counts

    def letter_mass(self, requests: Sequence[Request]) -> list[float]:
        return self.base.letter_mass([rest for rest in map(self._without_heads, requests) if rest.questions])

    def is_alive(self) -> bool:
        return self.base.is_alive()

    def close(self) -> None:
        self.base.close()

    def _without_heads(self, request: Request) -> Request:
        rest = {name: q for name, q in request.questions.items() if q.fingerprint not in self._heads}
        return request.asking(rest)

    def _score_heads(self, requests: Sequence[Request]) -> list[list[Scored | DecisionError]]:
        """For each request, a result for each of its questions that has a head."""
        asked = [
            (index, name, question, head)
            for index, request in enumerate(requests)
            for name, question in request.questions.items()
            if (head := self._heads.get(question.fingerprint))
        ]
        readings = StateReader.of(self.base).read([(requests[i], q, head.layer) for i, _, q, head in asked])
        results: list[list[Scored | DecisionError]] = [[] for _ in requests]
        for (index, name, _, head), reading in zip(asked, readings, strict=True):
            if isinstance(reading, DecisionError):
                results[index].append(reading if reading.path else reading.under("questions", name))
                continue
            (logits,), (far,) = head.answer(reading.states)  # Row by row, so that no answer depends on its batch.
            scores = {name: Scores(logits.astype(np.float64))}
            warnings = (*reading.warnings, _UNFAMILIAR) if far else reading.warnings
            results[index].append(Scored(scores, reading.tokens, warnings, frozenset([name] if far else [])))
        return results

    def _joined(self, request: Request, results: Sequence[Scored | DecisionError]) -> Scored | DecisionError:
        if error := next((each for each in results if isinstance(each, DecisionError)), None):
            return error
        parts = [each for each in results if isinstance(each, Scored)]
        scores = {name: each for part in parts for name, each in part.scores.items()}
        warnings = {warning.code: warning for part in parts for warning in part.warnings}
        if changed := sorted(self._trained_names & self._without_heads(request).questions.keys()):
            message = f"the question {quote(changed[0])} differs from the one that its head was trained on"
            warnings["no_head"] = Notice("no_head", f"{message}, so the head was not used. Restore it, or train again.")
        return Scored(
            {name: scores[name] for name in request.questions},
            sum(part.input_tokens for part in parts),
            tuple(warnings.values()),
            frozenset(name for part in parts for name in part.unfamiliar),
        )
