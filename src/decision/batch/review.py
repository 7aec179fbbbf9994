"""What a person has said in a row, set against the model's answers. The person always has the last word.

A person speaks in a label, or in an earlier output that is now the input. There, ``Q_final`` is theirs to fill in.
Whatever else they typed in our columns moves to ``decision_kept``, so that the fresh answers overwrite nothing.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from decision.batch.labels import Label, RowLabels, read_label
from decision.core.answers import Answer, Response
from decision.core.compound.act import ActAnswer
from decision.core.compound.rank import RankAnswer
from decision.datasets.answer_columns import KEPT, MODEL, PERSON, Part
from decision.datasets.cases import Gold
from decision.datasets.compound_labels import OutcomeLabels, TagLabels
from decision.datasets.labels import Labels
from decision.datasets.reader import CaseReader, Entry
from decision.datasets.rows import cell_text
from decision.support.errors import DecisionError, InputError, quote

# Why an answer is not automated, besides the model's own reasons. The first two need no one to look at the row again.
LABELLED, CONFLICT, BAD_LABEL, EDITED = "labelled", "conflict", "bad_label", "edited"
_OVERRULED = (LABELLED, CONFLICT, BAD_LABEL, EDITED)
CONFIDENT, KEPT_TEXT, _CHANGED = "confident", "kept", "changed"  # More kinds of finding.

_SAME_PROBABILITY = 1e-4  # The same model, run again, stays within this.
_NUMBER = re.compile(r"[-\d.,]+(e-\d+)?%?", re.IGNORECASE)
# A workbook's truth values, as Excel saves them to CSV in other languages.
_TRUE = re.compile("true|wahr|vrai|verdadero|verdadeiro|vero|waar|prawda|sant|истина", re.IGNORECASE)
_FALSE = re.compile("false|falsch|faux|falso|onwaar|fałsz|falskt|ложь", re.IGNORECASE)
# What we write in each column, as a spreadsheet program may save it again.
_WRITTEN = {
    "probability": _NUMBER,
    "confidence": _NUMBER,
    "expected_cost": _NUMBER,
    "automate": re.compile(f"{_TRUE.pattern}|{_FALSE.pattern}", re.IGNORECASE),
    "reason": re.compile(
        f"blank|uncertified|unfamiliar|suspected|uncertain|{LABELLED}|{CONFLICT}|{BAD_LABEL}|{EDITED}"
    ),
    "model": re.compile(".+"),
    "source": re.compile(f"{PERSON}|{MODEL}"),
    "error": re.compile(r".+?:\d+: .+", re.DOTALL),
}


class Final(NamedTuple):
    text: str
    source: str


@dataclass(slots=True)
class Outcome:
    entry: Entry
    result: Response | DecisionError  # An error is led by the row's place.
    replaced: Mapping[str, Part]  # The row's columns that hold earlier answers to the same questions.
    finals: dict[str, Final] | None = None  # By question. None where the job gives none.
    kept: list[str] = field(default_factory=list)
    findings: list[tuple[str, str]] = field(default_factory=list)  # A kind to count, and what to say of the first.


class Review:
    """For the rows of one file. ``automate`` is whether answers say if they are automated."""

    def __init__(self, reader: CaseReader, labels: RowLabels, *, automate: bool) -> None:
        asked = labels.questions if reader.layout else None
        own = reader.answer_columns.items()
        self.replaced = {column: part for column, part in own if not asked or part.question in (None, *asked)}
        self._columns = {part: column for column, part in self.replaced.items()}
        self._reader, self._labels = reader, labels
        self._gives_finals = automate or any(part.name == "final" for part in self._columns)
        self._has_label_column = bool(reader.layout and reader.layout.label_columns - reader.answer_columns.keys())
        for column in reader.layout.state.values() if reader.layout else ():
            if column in self.replaced:
                raise InputError(f"--state-column: {quote(column)} holds earlier answers. Name the row's own text.")

    def finds_labels(self, entry: Entry) -> bool:
        if not self._gives_finals:
            return False
        return any(label for _, label in self._labels.read(entry, self._reader).values()) or self._has_label_column

    def settle(self, entry: Entry, result: Response | DecisionError) -> Outcome:
        outcome = Outcome(entry, result, self.replaced, {} if self._gives_finals else None)
        if not (self._gives_finals or self.replaced):
            return outcome
        earlier = {part: cell_text(entry.record.fields.get(column)).strip() for part, column in self._columns.items()}
        outcome.kept += filter(None, earlier.pop(KEPT, "").split("\n"))
        answers = {} if isinstance(result, DecisionError) else dict(result.answers)
        asked = self._labels.read(entry, self._reader)
        for part in [part for part, text in earlier.items() if part.name == "action" and text]:
            if not _is_earlier_answer(answers, earlier, part):  # First, since it keeps the row from being automated.
                self._keep(outcome, *part, earlier[part])
        for name, (labels, label) in asked.items():
            cells = {part.name: text for part, text in earlier.items() if part.question == name}
            keep = partial(self._keep, outcome, name)
            if answer := _Question(labels, answers.get(name), cells, outcome, keep).settle(label):
                answers[name] = answer
        for part, text in earlier.items():
            is_settled = part.question in asked and (
                part.name in ("answer", "final")
                or (part.name == "answer_set" and _is_set(asked[part.question][0], text))
            )
            is_settled = is_settled or _is_earlier_answer(answers, earlier, part)
            if text and not is_settled and not (part.name in _WRITTEN and _WRITTEN[part.name].fullmatch(text)):
                self._keep(outcome, *part, text)
        if isinstance(result, Response):
            outcome.result = replace(result, answers=answers)
        return outcome

    def _keep(self, outcome: Outcome, question: str | None, name: str, text: str) -> None:
        column = self._columns[Part(question, name)]
        if (note := f"{column}: {' '.join(text.splitlines())}") not in outcome.kept:
            outcome.kept.append(note)
            outcome.findings.append((KEPT_TEXT, f"{quote(text)} in {quote(column)} has moved to 'decision_kept'."))


@dataclass(slots=True)
class _Question:
    """One question of one row."""

    labels: Labels
    answer: Answer | None  # None if the row failed.
    earlier: Mapping[str, str]  # By part, if the input is an earlier output.
    outcome: Outcome
    keep: Callable[[str, str], None]  # Moves a part's text to decision_kept.

    def settle(self, label: Label) -> Answer | None:
        """Note the final answer, and give the model's, with ``automate`` and any action as the person leaves them."""
        typed = self._typed_final() if self.earlier else ""
        final = None
        if isinstance(label, Gold):
            if typed and self._option(typed) != label.option:
                self.keep("final", typed)
        elif typed:
            label = read_label(self.labels, typed)
            final = Final(typed, PERSON)
        if isinstance(label, Gold):
            final = Final(self.labels.text(label.option), PERSON)
        if self.outcome.finals is None:
            return self.answer
        answer = self._overruled(label)
        if final is None and answer and answer.automate:
            final = Final(self.labels.text(self._chosen), MODEL)
        if final:
            self.outcome.finals[self.labels.name] = final
        if isinstance(answer, ActAnswer) and isinstance(self.labels, OutcomeLabels) and answer.reason in _OVERRULED:
            return self.labels.act.once_known(answer, label.option if isinstance(label, Gold) else None)
        return answer

    def _overruled(self, label: Label) -> Answer | None:
        answer, note = self.answer, self.outcome.findings.append
        if isinstance(label, InputError):
            note((BAD_LABEL, f"{label} Until it is corrected, that answer is not automated."))
        elif label:
            note((LABELLED, ""))
        if answer is None:
            return None
        if isinstance(label, InputError):
            reason = BAD_LABEL
        elif label and label.option != self._chosen:
            reason = CONFLICT
            note((CONFLICT, ""))
            if answer.automate:
                note((CONFIDENT, ""))
        elif label and not answer.automate:
            reason = LABELLED
        elif not label and self._was_corrected():
            reason = EDITED
        else:
            return answer
        return answer if answer.automate is None else replace(answer, automate=False, reason=reason)

    def _typed_final(self) -> str:
        """The earlier final, unless the model gave it. Keeps an earlier answer that was typed over."""
        answer, final, probability = (self.earlier.get(part, "") for part in ("answer", "final", "probability"))
        if _FALSE.fullmatch(self.earlier.get("automate", "")) and not self.earlier["reason"]:
            self.keep("automate", "false")  # We never leave it without a reason.
        if probability and not answer and isinstance(self.labels, TagLabels):  # No tag was selected.
            answer = self.labels.nothing
        option, edited = self._option(answer), False
        if answer and (option != self._chosen or not probability):
            # Another option with the very same probability is not another model's answer.
            edited = self.answer is not None and _is_near(probability, self.answer.probability)
            if edited or option is None or not probability:
                self.keep("answer", answer)
            elif self.answer:
                remedy = "If a person typed that, copy it from the input into a column of labels."
                self.outcome.findings.append((_CHANGED, f"the answer is no longer {quote(answer)}. {remedy}"))
        models = self._chosen if edited or option is None else option
        is_models = (final == answer and not edited) or self._option(final) == models
        return "" if is_models and self.earlier.get("source") == MODEL else final

    def _was_corrected(self) -> bool:
        """Whether someone typed another option over the answer or turned it down, in this input or an earlier one."""
        if not self.outcome.kept or f"{self.labels.name}_automate: false" in self.outcome.kept:
            return bool(self.outcome.kept)
        start = f"{self.labels.name}_answer: "
        if any(note.startswith(f"{self.labels.name}_action: ") for note in self.outcome.kept):
            return True
        typed = (self._option(note.removeprefix(start)) for note in self.outcome.kept if note.startswith(start))
        return any(option not in (None, self._chosen) for option in typed)

    @property
    def _chosen(self) -> int:
        return self.labels.option_of(self.answer) if self.answer else -1

    def _option(self, text: str) -> int | None:
        label = read_label(self.labels, text)
        return label.option if isinstance(label, Gold) else None


def _is_set(labels: Labels, text: str) -> bool:
    """Whether it lists options, as an answer set does."""
    try:
        listed = json.loads(text) if text.startswith('["') else []
    except (ValueError, RecursionError):
        listed = []
    return all(isinstance(each, str) and labels.knows(each) for each in listed or text.split("; "))


def _is_earlier_answer(answers: Mapping[str, Answer], earlier: Mapping[Part, str], part: Part) -> bool:
    """Whether a model wrote this ranking or action. Another one beside the very same figure was typed over it."""
    answer, text = answers.get(part.question or ""), earlier[part]
    if isinstance(answer, RankAnswer) and part.name == "answer":
        figure = earlier.get(Part(part.question, "probability"), "")
        return text == answer.option or (bool(figure) and not _is_near(figure, answer.probability))
    if isinstance(answer, ActAnswer) and part.name == "action" and text in answer.expected_costs:
        figure = earlier.get(Part(part.question, "expected_cost"), "")
        others = (cost for cost in answer.expected_costs.values() if cost != answer.expected_costs[text])
        return bool(figure) and not any(_is_near(figure, cost) for cost in others)
    return False


def _is_near(text: str, probability: float) -> bool:
    try:
        return abs(float(text.replace(",", ".")) - probability) < _SAME_PROBABILITY
    except ValueError:
        return False
