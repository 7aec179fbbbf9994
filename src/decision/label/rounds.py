"""Which rows to ask for next: teach, then audit, then review.

A row that is uncertain needs a person in any case, and while the model still learns it also teaches. So teaching goes
on while there are uncertain rows to teach with, and ends when a further row would be one that the model could keep.
"""

import math
from dataclasses import dataclass

import numpy as np

from decision.core.scores import Indices
from decision.label import picks
from decision.label.answers import UNLABELLED
from decision.label.audit import freeze
from decision.label.belief import Features
from decision.label.evidence import risk_of
from decision.label.ledger import Ask, Estimate, Ledger, Round, Stage, Why
from decision.label.standing import Standing, any_of
from decision.label.texts import Texts
from decision.runs.blocks import Mask

_FIRST_AN_OPTION, _FEWEST_FIRST, _MOST_FIRST = 3, 60, 300
_GROWTH, _SMALLEST_ROUND = 0.35, 40  # A round of teaching, as a share of the labels so far.
_SHEET_SHARE = 0.015  # Early rounds of a large sheet grow faster, until they have this share of it.
_RANDOM_SHARE = 0.1  # Of such a round. Only these rows show how often the model is wrong when it is sure.
_CHOICE = 3  # Uncertain rows to choose from, for each that is asked.
_AUDIT_SHARE, _SMALLEST_AUDIT = 0.7, 30  # A round of the audit, as a share of the draws that are forecast.
_LARGEST_AUDIT = 9  # Divided by the promised error. Draws beyond those that pass the audit are wasted.
_WORTH_A_NEW_AUDIT = 0.7  # It must be forecast to cost less than this share of going on.
_TEACHER_SHARE, _MOST_BY_TEACHER = 0.25, 3000
_TEACHER_CHECKS = 50
_LEARNING = 1.0  # For the estimate: the labels to come fall with this power of the labels so far.


@dataclass(frozen=True)
class Planner:
    texts: Texts
    features: Features
    ledger: Ledger
    pace: float = 1.0  # Less makes smaller rounds, for a person to whom a round costs nothing.

    def standing(self) -> Standing:
        return Standing(self.texts, self.features, self.ledger)

    def next_round(self, now: Standing) -> tuple[Round | None, Standing]:
        """None when the sheet is finished; and how things stand then. It changes the audit, and notes an estimate."""
        if not now.auditor:
            found = (
                self._first(now, ~now.unlabelled | now.by_teacher) or self._check_of_teacher(now) or self.lesson(now)
            )
            if found or (found := self._of_reserve(now)):
                return self._noted(found, now)
            now = self._frozen(now)
        elif self._needs_new_audit(now):
            self.ledger.drop_audit()
            return self.next_round(self.standing())
        return self._noted(self._of_reserve(now) or self._audit(now) or self._review(now), now)

    def for_teacher(self, now: Standing) -> Round | None:
        """None when the teacher has taught enough."""
        asked = self.texts.mask([ask.text for each in self.ledger.rounds if each.by_teacher for ask in each.asks])
        room = min(max(int(_TEACHER_SHARE * len(self.texts)), _FEWEST_FIRST), _MOST_BY_TEACHER) - int(asked.sum())
        if now.auditor or room <= 0:
            return None
        found = self._first(now, asked | ~now.unlabelled) or self.lesson(now, asked)
        return found and found.model_copy(update={"by_teacher": True, "stage": "teach", "asks": found.asks[:room]})

    def lesson(self, now: Standing, taken: Mask | None = None) -> Round | None:
        """A round of uncertain rows, unless too few are left to teach with. Those ``taken`` count as labelled."""
        taken = np.zeros(len(self.texts), np.bool_) if taken is None else taken
        free = self._teachable(now) & now.unlabelled & ~taken
        worth = np.sum([each.worth * each.uncertain for each in now.while_teaching.values()], axis=0)
        uncertain = np.flatnonzero(free & any_of(each.uncertain for each in now.while_teaching.values()))
        so_far = (taken | ~now.unlabelled).sum()
        size = round(self.pace * max(_SMALLEST_ROUND, _GROWTH * so_far, min(so_far, _SHEET_SHARE * len(self.texts))))
        if len(uncertain) < min(size, _SMALLEST_ROUND + size / 4) and not (now.outdated & ~now.left_blank).any():
            return None
        random = self._random()
        candidates = uncertain[np.argsort(-worth[uncertain], kind="stable")][: _CHOICE * size]
        # Near the end, half are left for a model that has learned from the others.
        chosen = picks.spread(self.features.points, candidates, min(size, max(len(uncertain) // 2, 1)), random)
        drawn = random.permutation(np.flatnonzero(free))[: math.ceil(_RANDOM_SHARE * len(chosen))]
        again = np.flatnonzero(now.outdated & ~now.left_blank & ~taken)
        frequent = np.flatnonzero(free & self.texts.frequent)
        stage: Stage = "review" if self.ledger.teacher else "teach"
        return self._round(now, stage, again=again, typical=frequent, random=drawn, uncertain=chosen)

    def _first(self, now: Standing, labelled: Mask) -> Round | None:
        if self.ledger.rounds and (labelled | now.left_blank).any():
            return None
        options = max(len(each.options) for each in self.texts.questions.values())
        count = min(max(_FIRST_AN_OPTION * options, _FEWEST_FIRST), _MOST_FIRST)
        chosen = picks.typical(self.features.points, self._teachable(now), labelled, count, self._random())
        chosen = np.append(np.flatnonzero(self.texts.frequent & ~labelled), chosen)
        return self._round(now, "teach", typical=chosen)

    def _check_of_teacher(self, now: Standing) -> Round | None:
        """Until a person has seen some of its labels, nothing says how far to trust them."""
        taught = now.by_teacher
        if (taught & (~now.unlabelled | now.left_blank)).sum() >= _TEACHER_CHECKS / 2:
            return None
        drawn = self._random().permutation(np.flatnonzero(taught & now.unlabelled & ~now.left_blank))
        return self._round(now, "audit", random=drawn[:_TEACHER_CHECKS])

    def _of_reserve(self, now: Standing) -> Round | None:
        wanted = np.flatnonzero(now.unsampled & ~now.left_blank)
        return self._round(now, "audit", reserve=wanted[np.argsort(self.texts.lot[wanted], kind="stable")])

    def _frozen(self, now: Standing) -> Standing:
        answers = {name: each.latest for name, each in now.beliefs.items()}
        kept = {name: each.kept for name, each in now.afresh.items()}
        self.ledger.audit = freeze(self.texts, answers, kept, risk_of(self.ledger.audits_spent))
        frozen = self.standing()
        frozen.beliefs = now.beliefs
        return frozen

    def _needs_new_audit(self, now: Standing) -> bool:
        """As when the model has since learned much, or many rows were added."""
        going_on = now.labels_to_come(now.outlooks)
        fewest = math.log(1 / risk_of(self.ledger.audits_spent + 1)) / self.ledger.max_error
        return going_on > fewest and now.labels_to_come(now.afresh) < _WORTH_A_NEW_AUDIT * going_on

    def _audit(self, now: Standing) -> Round | None:
        auditor, outlooks = now.auditor, now.outlooks
        assert auditor
        for name in now.uncertified:
            auditor.hand_over(name, outlooks[name].uncertain)
        if not (names := [name for name in now.uncertified if outlooks[name].kept.any()]):
            return None
        awaited = any_of(auditor.awaited(name) for name in names) & ~now.given_up
        waiting, again = np.flatnonzero(awaited & ~now.left_blank), np.flatnonzero(awaited & now.left_blank)
        needed = max(outlooks[name].draws for name in names)
        if len(waiting) > 2 * (needed + _SMALLEST_AUDIT):  # Their labels may change the plan, and so come first.
            size = round(self.pace * max(_SMALLEST_ROUND, _GROWTH * (~now.unlabelled).sum(), len(waiting) / 3))
            worth = np.sum([outlooks[name].worth[waiting] for name in names], axis=0)
            return self._round(now, "review", uncertain=waiting[np.argsort(-worth, kind="stable")[:size]])
        size = np.clip(
            _AUDIT_SHARE * needed, _SMALLEST_AUDIT, max(_SMALLEST_AUDIT, _LARGEST_AUDIT / self.ledger.max_error)
        )
        count = round(self.pace * size) if needed or not awaited.any() else 0
        drawn = auditor.draw(count, names, self._random()) if count else again[:0]
        owed = np.flatnonzero(now.for_the_person(outlooks) & ~now.left_blank)
        rest = owed if len(owed) < _SMALLEST_AUDIT else waiting  # A few are not worth a round of their own.
        return self._round(now, "audit", again=again, random=drawn, uncertain=rest)

    def _review(self, now: Standing) -> Round | None:
        owed = now.for_the_person(now.outlooks)
        fresh = owed & ~now.left_blank
        if not fresh.any():
            return self._round(now, "review", again=np.flatnonzero(owed))
        # Rows with the same likely answer are quicker to label together.
        rows = np.flatnonzero(fresh)
        rows = rows[np.argsort(next(iter(now.beliefs.values())).guesses[rows], kind="stable")]
        return self._round(now, "review", again=np.flatnonzero(owed & ~fresh & ~self.texts.blank), uncertain=rows)

    def _teachable(self, now: Standing) -> Mask:
        return self.features.readable & ~now.reserved & ~now.left_blank

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.ledger.seed, len(self.ledger.rounds)])

    def _round(self, now: Standing, stage: Stage, **chosen: Indices) -> Round | None:
        """``chosen`` holds texts by the reason for asking. A text's first reason counts."""
        asks: dict[int, Ask] = {}
        for why, texts in chosen.items():
            asks |= {at: self.ask(now, at, why) for at in texts.tolist() if at not in asks}  # type: ignore[arg-type]
        taught = any_of(each.lessons != UNLABELLED for each in now.known.values()) & ~now.reserved
        last_call = bool(now.left_blank[list(asks)].all())
        found = Round(stage=stage, asks=list(asks.values()), taught=int(taught.sum()), last_call=last_call)
        return found if asks else None

    def ask(self, now: Standing, at: int, why: Why) -> Ask:
        guesses = {
            name: (self.texts.questions[name].words[each.answers[at]], round(float(each.margins[at]), 3))
            for name, each in (now.beliefs.items() if why == "uncertain" else ())
        }
        return Ask(text=self.texts.keys[at], row=int(self.texts.row[at]) + 1, why=why, guesses=guesses)

    def _noted(self, found: Round | None, now: Standing) -> tuple[Round | None, Standing]:
        self.ledger.note(self.estimate(now, found))
        return found, now

    def estimate(self, now: Standing, planned: Round | None) -> Estimate:
        labelled, asked = int((~now.unlabelled).sum()), len(planned.asks) if planned else 0
        to_come = now.labels_to_come(now.outlooks)
        if planned and not now.auditor:
            taught = max(planned.taught, asked) * np.geomspace(1, 30, 60)
            audit = max(each.draws for each in now.outlooks.values()) + int(now.unsampled.sum())
            to_come = int(
                min(
                    to_come,
                    (taught - planned.taught + audit + (to_come - audit) * (taught[0] / taught) ** _LEARNING).min(),
                )
            )
        touched, automated = len(self.ledger.touched()), now.rows_automated()
        return Estimate(labelled=labelled, touched=touched, automated=automated, to_come=max(to_come, asked))
