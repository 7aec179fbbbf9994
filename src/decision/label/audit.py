"""An audit at work: its frozen answers, the texts that leave its pools, its draws, and what they show."""

from collections.abc import Mapping

import numpy as np

from decision.core.scores import Indices
from decision.label.answers import UNLABELLED
from decision.label.evidence import Evidence
from decision.label.ledger import Audit, Pool
from decision.label.texts import Texts
from decision.runs.blocks import Mask

_KEPT = -1  # As ``Pool.left``.


def freeze(texts: Texts, answers: Mapping[str, Indices], kept: Mapping[str, Mask], risk: float) -> Audit:
    """By question, ``answers`` [texts] are the model's, and ``kept`` marks those that it may keep."""
    members = np.flatnonzero(np.any(list(kept.values()), axis=0))
    pools = {
        name: Pool(
            fingerprint=each.asked.fingerprint,
            words=list(each.words),
            answers=answers[name][members].tolist(),
            left=np.where(kept[name][members], _KEPT, 0).tolist(),
        )
        for name, each in texts.questions.items()
    }
    keys = [texts.keys[at] for at in members.tolist()]
    return Audit(risk=risk, texts=keys, copies=texts.copies[members].tolist(), pools=pools)


def is_of(audit: Audit, texts: Texts) -> bool:
    """Whether the questions are still those whose answers it froze."""
    frozen = {name: pool.fingerprint for name, pool in audit.pools.items()}
    return frozen == {name: each.asked.fingerprint for name, each in texts.questions.items()}


class Auditor:
    """Reads and changes an audit by the sheet as it is now. Creating one takes from the pools what no longer belongs.

    ``labels`` [texts] are a person's, by question.
    """

    def __init__(self, audit: Audit, texts: Texts, labels: Mapping[str, Indices]) -> None:
        self.audit, self._texts, self._labels = audit, texts, labels
        self._places, self._copies = texts.places(audit.texts), np.array(audit.copies, np.intp)
        self._present = self._places >= 0
        # The audit says nothing of rows that were added since, even if they are copies.
        void = ~self._present | (texts.copies[self._places] > self._copies)
        for name in texts.questions:
            self._leave(name, void | (labels[name][self._places] != UNLABELLED))

    def answers(self, name: str) -> Indices:
        """[texts]: the frozen ones, and UNLABELLED for a text that the audit never had."""
        return self._by_text(self._frozen(name), UNLABELLED)

    def kept(self, name: str) -> Mask:
        """[texts]: those whose answer is the model's, if the audit passes."""
        return self._by_text(self._left(name) == _KEPT, False)

    def awaited(self, name: str) -> Mask:
        """[texts]: those that left the pool after a draw, whose labels are therefore evidence."""
        found: Mask = self._by_text(self._left(name) > 0, False) & (self._labels[name] == UNLABELLED)
        return found

    def hand_over(self, name: str, chosen: Mask) -> None:
        """Take these texts from the model, and leave them to the person."""
        self._leave(name, chosen[self._places] & self._present)

    def draw(self, count: int, names: list[str], random: np.random.Generator) -> Indices:
        """Texts from these questions' pools, each as likely as it has copies, in the order of their drawing."""
        members = np.flatnonzero(np.any([self._left(name) == _KEPT for name in self.audit.pools], axis=0))
        order = members[np.argsort(random.exponential(size=len(members)) / self._copies[members])]
        # A text from another question's pool alone is drawn too, or that pool's sample would not be random.
        counts = [np.cumsum(self._left(name)[order] == _KEPT) for name in names]
        drawn = order[: max(np.searchsorted(each, min(count, each[-1])) for each in counts) + 1]
        times = len(self.audit.draws) + 1 + np.arange(len(drawn))
        for name, pool in self.audit.pools.items():
            left = self._left(name)
            left[drawn] = np.where(left[drawn] == _KEPT, times, left[drawn])
            pool.left = left.tolist()
        self.audit.draws += drawn.tolist()
        return self._places[drawn]

    def evidence(self, name: str) -> tuple[Evidence, Indices]:
        """And the text of each of its draws, or -1 where the sheet no longer has it."""
        left, draws = self._left(name), np.array(self.audit.draws, np.intp)
        labels = np.where(self._present, self._labels[name][self._places], UNLABELLED)
        right = labels == self._frozen(name)
        gone = np.where(left == _KEPT, len(draws) + 1, left)

        def from_each_draw_on(rows: np.ndarray) -> np.ndarray:
            return np.cumsum(np.bincount(gone, rows, len(draws) + 2)[::-1])[::-1][1:-1]

        rows = from_each_draw_on(self._copies)
        found = from_each_draw_on(self._copies * (~right & (labels != UNLABELLED) & (left != _KEPT)))
        own = gone[draws] > np.arange(len(draws))
        return Evidence((~right[draws]).astype(np.float64), rows, found).take(own), self._places[draws][own]

    def certifies(self, name: str, max_error: float) -> bool:
        rows = int(self._texts.copies[self.kept(name)].sum())
        return self.evidence(name)[0].certifies(rows, max_error, self.audit.risk)

    def _frozen(self, name: str) -> Indices:
        pool = self.audit.pools[name]
        return np.array([self._texts.questions[name].place(word) for word in pool.words], np.intp)[pool.answers]

    def _left(self, name: str) -> Indices:
        return np.array(self.audit.pools[name].left, np.intp)

    def _leave(self, name: str, members: Mask) -> None:
        left = self._left(name)
        self.audit.pools[name].left = np.where(members & (left == _KEPT), len(self.audit.draws), left).tolist()

    def _by_text(self, values: np.ndarray, otherwise: object) -> np.ndarray:
        found = np.full(len(self._texts), otherwise, values.dtype)
        found[self._places[self._present]] = values[self._present]
        return found
