"""Where a labelling stands: what is known, what the model believes, and what it would take to finish."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decision.core.scores import Floats, Indices
from decision.label.answers import UNLABELLED
from decision.label.audit import Auditor, is_of
from decision.label.belief import Belief, Features, Known
from decision.label.evidence import Evidence, forecast, risk_of, worth_of_review
from decision.label.ledger import GIVEN_UP, Ask, Ledger
from decision.label.texts import Texts, sample_size
from decision.runs.blocks import Mask

_REACH = 2.0  # A label on a wrong row mends so many others, for each unlabelled text that there is to a labelled one.


@dataclass(frozen=True, eq=False)
class Outlook:
    """The cheapest way to finish one question with no more teaching. The arrays are [texts]."""

    kept: Mask  # By the model, but for the draws to come.
    uncertain: Mask  # Still the model's, and better given to the person.
    worth: Floats  # Of giving a text to the person.
    draws: int


class Standing:
    """Creating one brings the ledger's audit up to date with the sheet and the labels. Models are fitted on demand."""

    def __init__(self, texts: Texts, features: Features, ledger: Ledger) -> None:
        self.texts, self.features, self.ledger = texts, features, ledger
        self.known = {name: Known.of(each, texts, ledger) for name, each in texts.questions.items()}
        self.unlabelled = any_of(~each.labelled for each in self.known.values())  # For some question.
        self.outdated = any_of(each.outdated for each in self.known.values())
        self.by_teacher = any_of(each.teacher != UNLABELLED for each in self.known.values())
        self.reserved: Mask = texts.lot < ledger.reserve
        self.left_blank = texts.mask(list(ledger.blanks)) | texts.blank
        self.given_up = texts.mask([text for text, how in ledger.blanks.items() if how == GIVEN_UP])
        if ledger.audit and not is_of(ledger.audit, texts):
            ledger.drop_audit()
        labels = {name: each.labels for name, each in self.known.items()}
        self.auditor = Auditor(ledger.audit, texts, labels) if ledger.audit else None

    @cached_property
    def beliefs(self) -> dict[str, Belief]:
        frozen = self.auditor.answers if self.auditor else lambda _: None
        return {
            name: Belief(each, self.known[name], self.texts, self.features, self.ledger, frozen(name))
            for name, each in self.texts.questions.items()
        }

    @cached_property
    def uncertified(self) -> list[str]:
        """The questions whose audit has yet to pass."""
        auditor, max_error = self.auditor, self.ledger.max_error
        return [name for name in self.known if not (auditor and auditor.certifies(name, max_error))]

    @cached_property
    def afresh(self) -> dict[str, Outlook]:
        """By question, for an audit that has yet to begin, of the model as it is now."""
        return self._afresh(0)

    @cached_property
    def while_teaching(self) -> dict[str, Outlook]:
        """The same, but with the texts as ``uncertain`` that are worth a label while the model still learns."""
        return self._afresh(_REACH * self.unlabelled.sum() / max(1, (~self.unlabelled | self.by_teacher).sum()))

    def _afresh(self, mends: float) -> dict[str, Outlook]:
        ledger, found = self.ledger, {}
        risk = risk_of(ledger.audits_spent + bool(ledger.audit and ledger.audit.draws))
        for name, belief in self.beliefs.items():
            pool = ~self.known[name].labelled & self.features.readable & ~self.texts.frequent & ~self.left_blank
            found[name] = self._outlook(pool, belief.risks(belief.latest), Evidence.none(), risk, mends)
        return found

    @cached_property
    def outlooks(self) -> dict[str, Outlook]:
        """By question, for the audit that is under way, or else for a new one."""
        if not (auditor := self.auditor):
            return self.afresh
        found = {}
        for name in self.known:
            kept, nothing = auditor.kept(name), np.zeros(len(self.texts))
            found[name] = Outlook(kept, nothing > 0, nothing, 0)
            if name in self.uncertified:
                # A draw that is blank for now is asked for again. Only one that stays blank is planned as wrong.
                evidence, drawn = auditor.evidence(name)
                evidence = evidence.take((drawn < 0) | (self.known[name].labelled | self.given_up)[drawn])
                belief = self.beliefs[name]
                found[name] = self._outlook(kept, belief.risks(belief.answers), evidence, auditor.audit.risk)
        return found

    @cached_property
    def sample(self) -> Mask:
        """[texts]: those of the reserve that certify the model for new rows."""
        reserve = np.flatnonzero(self.reserved & self.features.readable)
        lots = np.sort(self.texts.lot[reserve])[: sample_size(self.ledger.max_error)]
        found: Mask = self.features.readable & (self.texts.lot <= lots.max(initial=-1))
        return found

    @cached_property
    def unsampled(self) -> Mask:
        """[texts]: the labels that a certificate for new rows still needs."""
        return self.sample & self.unlabelled & self.ledger.new_rows

    def for_the_person(self, outlooks: dict[str, Outlook]) -> Mask:
        """[texts]: what a person has yet to label, without the draws to come."""
        unsettled = any_of(~each.kept & ~self.known[name].labelled for name, each in outlooks.items())
        return (unsettled | self.unsampled | self.outdated) & ~self.given_up

    def labels_to_come(self, outlooks: dict[str, Outlook]) -> int:
        return int(self.for_the_person(outlooks).sum()) + max(each.draws for each in outlooks.values())

    def rows_automated(self) -> int:
        """The rows that would need no person if teaching ended now."""
        outlooks = self.outlooks
        settled = np.all([each.kept | self.known[name].labelled for name, each in outlooks.items()], axis=0)
        rows = int(self.texts.copies[settled & self.unlabelled & ~self.unsampled].sum())
        return max(0, rows - max(each.draws for each in outlooks.values()))

    def doubts(self) -> list[Ask]:
        """The labels that look wrong, with the model's answers. None is an audit's, which must not lean its way."""
        evidence = self.texts.mask(self.ledger.audit.texts if self.ledger.audit else [])
        found: dict[int, dict[str, tuple[str, float]]] = {}
        for name, belief in self.beliefs.items():
            words = self.texts.questions[name].words
            for at in belief.doubtful_labels().tolist():
                if not evidence[at]:
                    found.setdefault(at, {})[name] = words[belief.guesses[at]], 0
        keys, rows = self.texts.keys, self.texts.row
        return [Ask(text=keys[at], row=int(rows[at]) + 1, why="doubtful", guesses=each) for at, each in found.items()]

    def _outlook(self, pool: Mask, risks: Floats, evidence: Evidence, risk: float, mends: float = 0) -> Outlook:
        members, copies, max_error = np.flatnonzero(pool), self.texts.copies, self.ledger.max_error
        found = forecast(risks[members], copies[members], evidence, max_error, risk, mends)
        uncertain = self.marked(members[found.uncertain])
        return Outlook(pool & ~uncertain, uncertain, worth_of_review(risks, copies, max_error), found.draws)

    def marked(self, chosen: Indices) -> Mask:
        found = np.zeros(len(self.texts), np.bool_)
        found[chosen] = True
        return found


def any_of(masks: Iterable[Mask]) -> Mask:
    found: Mask = np.any(list(masks), axis=0)
    return found
