"""Where a labelling stands, and the report of a finished one."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from decision.label.evidence import RISK
from decision.label.handouts import HANDOUT_FOLDER
from decision.label.status import QuestionStatus, Status
from decision.reports.charts import BLUE, GREY, ORANGE
from decision.reports.numbers import UNDEFINED, counted, percent
from decision.reports.render import (
    Bar,
    Canvas,
    Cell,
    Chart,
    Charts,
    Document,
    Facts,
    Figure,
    Figures,
    Finding,
    Paragraph,
    Part,
    Section,
    Table,
)
from decision.support.storage import FORMAT

_STAGES = {
    "teach": "Teaching: these are the rows from which the model learns most.",
    "audit": "Audit: these rows check the model, so its answers are not shown. Label every one.",
    "review": "Review: the model is not sure enough of these rows.",
}
_LAST_CALL = (
    "These rows were left blank before. Any that you leave blank again stay without an answer, and one that the audit "
    "drew counts as an error of the model's."
)


def labelling_json(status: Status) -> dict[str, Any]:
    ledger, made = status.ledger, status.ledger.made if status.finished else None
    paths = {"to_label": status.to_label, "finished": status.finished, "second_look": status.second_look}
    return {
        "format": FORMAT,
        "stage": status.stage,
        **{key: path and str(path) for key, path in paths.items()},
        "rows": status.rows,
        "labelled": status.labelled,
        "automated": status.estimate.automated,
        "unanswered": status.unanswered,
        "touched": status.touched,
        "asked": status.asked,
        "to_come": _to_come(status),
        "max_error": ledger.max_error,
        "model": status.model,
        "candidates": [each.model_dump() for each in ledger.trials],
        "teacher": ledger.teacher,
        "model_labelled": status.model_labelled,
        "questions": [{**asdict(each), "by_person": dict(each.by_person), "by_model": dict(each.by_model)}
                      for each in status.questions],
        "new_rows": made.automates if made and ledger.new_rows else None,
        "seed": ledger.seed,
    }  # fmt: skip


def _to_come(status: Status) -> int:
    """With the rows that are being asked for."""
    return 0 if status.finished else max(status.estimate.to_come, status.asked)


def labelling_document(status: Status) -> Document:
    rows, automated, level = status.rows, status.estimate.automated, f"{100 * status.ledger.max_error:g}%"
    own = f"you labelled {status.touched:,}" if status.touched != status.labelled else percent(status.labelled / rows)
    figures = [Figure("Rows", f"{rows:,}"), Figure("With a person's label", f"{status.labelled:,}", own)]
    if status.finished:
        figures.append(Figure("Answered by the model", f"{automated:,}", percent(automated / rows)))
        return Document(f"{status.sheet} is finished", status.model, [Figures(figures), *_finished(status, level)])
    later = _to_come(status) - status.asked
    figures.append(Figure("Would be automated now", f"about {automated:,}" if automated else "0", f"at {level} error"))
    figures.append(Figure("To label", f"{status.asked:,} now", f"then about {_rounded(later):,}" if later else ""))
    parts: list[Part] = [Figures(figures)]
    parts.append(Finding(_LAST_CALL, "warn") if status.last_call else Paragraph(_STAGES[status.stage]))
    if status.stage == "audit":
        parts += [Paragraph(f"{each.name}: {_audited(each)} so far.") for each in status.questions if each.audited]
    if not status.touched:
        parts.append(Paragraph("Write none where no option fits, and skip where you cannot tell."))
    if status.second_look:
        doubted = f"{counted(status.doubtful, 'earlier label')} may be wrong. For a second look, if you wish"
        parts.append(Finding(f"{doubted}: {status.second_look}"))
    return Document(f"Labelling {status.sheet}", status.model, parts)


def _rounded(count: int) -> int:
    """To two digits, which is more than the estimate has."""
    return round(count, 2 - len(str(count)))


def _audited(question: QuestionStatus) -> str:
    blank = f", {question.unanswered:,} of them because they have no label" * bool(question.unanswered)
    return f"{question.wrong:,} of {counted(question.audited, 'audited answer')} wrong{blank}"


def _finished(status: Status, level: str) -> Iterator[Part]:
    if status.estimate.automated or any(each.by_model for each in status.questions):
        each = " for each question" * (len(status.questions) > 1)
        promise = f"At most {level} of the model's answers in this sheet are wrong{each}"
        yield Finding(f"{promise}, with {1 - RISK:.0%} confidence. Wrong means that you would label otherwise.", "good")
    else:
        cause = f"the sheet is too small for an audit at {level} error, or the model too often wrong"
        yield Finding(f"The model answers no row: {cause}." if status.touched else "Every row had a label.")
    if status.unanswered:
        remedy = f"Label them in {status.finished}, and run this command again."
        yield Finding(f"No answer for {counted(status.unanswered, 'row')}, which you left blank. {remedy}", "warn")
    rows = [
        [
            each.name,
            *(f"{count:,}" for count in (each.by_person.total(), each.by_model.total(), each.audited, each.wrong)),
        ]
        for each in status.questions
    ]
    yield Table(["Question", "By a person", "By the model", "Audited", "Wrong"], rows)
    if status.model_labelled:
        taught = (
            f"{counted(status.model_labelled, 'text')} were model-labelled, by {status.ledger.teacher or 'the sheet'}"
        )
        yield Paragraph(f"{taught}. They taught, were audited like the model's own answers, and certified nothing.")
    yield from _new_rows(status, level)
    yield Section("The course of the work", [Charts([_course(status)])], detail=True)
    yield from (_labels(each) for each in status.questions)
    yield Section("Provenance", [*_trials(status), Facts(_facts(status))], detail=True, folded=True)


def _new_rows(status: Status, level: str) -> Iterator[Part]:
    made = status.ledger.made
    if not (made and made.rows):
        yield Paragraph("There are too few labels to train a model for other rows.")
    elif not status.ledger.new_rows:
        why = "Teaching took the hard rows out of this sheet, so its audit says nothing certain of other rows"
        yield Paragraph(f"{status.out} is also a model, which automates nothing yet. {why}. --new-rows certifies it.")
    for name, share in made.automates.items() if made else ():
        assert made
        judged = f"judged on {counted(made.sample, 'random text')} that never taught"
        if share:
            yield Finding(f"{name}: about {share:.0%} of new rows are automated at {level} error, {judged}.", "good")
        else:
            remedy = "Allow a higher --max-error, or calibrate on more labelled rows."
            yield Finding(f"{name}: nothing is certified for new rows at {level} error, {judged}. {remedy}", "warn")


def _course(status: Status) -> Chart:
    def draw(axes: Canvas) -> None:
        steps = status.ledger.estimates
        labelled = [each.labelled for each in steps]
        axes.axhline(status.rows, color=GREY, linewidth=1, linestyle="--")
        axes.plot(labelled, [each.automated for each in steps], color=BLUE, marker="o", label="Rows automated")
        axes.plot(labelled, [each.to_come for each in steps], color=ORANGE, marker="o", label="Labels to come")
        axes.set(xlabel="Texts with a person's label", ylim=(0, 1.03 * status.rows))
        axes.set_xlim(left=0)
        axes.legend(loc="best")

    return Chart("Round by round", "The estimates before each round. Only the last point is certified.", draw)


def _labels(question: QuestionStatus) -> Section:
    every = question.by_person + question.by_model
    rows: list[list[str | Cell]] = [
        [
            word,
            f"{count:,}",
            Cell(percent(question.by_model[word] / count, 0), bar=Bar(question.by_model[word] / count)),
        ]
        for word, count in every.most_common(200)
    ]
    caption = "The promise is about all of the model's answers together. One option's may be wrong more often."
    table = Table(["Label", "Rows", "By the model"], rows, caption=caption)
    return Section(f"The labels of {question.name}", [table], detail=True, folded=len(rows) > 20)


def _trials(status: Status) -> list[Part]:
    rows = [
        [each.model, percent(each.accuracy), percent(each.standard_error), "chosen" * (each.model == status.model)]
        for each in status.ledger.trials
    ]
    caption = (
        "Each first label as predicted from the others. The fastest within a standard error of the best is chosen."
    )
    return [Table(["Model", "Accuracy", "Standard error", ""], rows, "lrrl", caption)] if rows else []


def _facts(status: Status) -> list[tuple[str, str]]:
    ledger = status.ledger
    return [
        ("Model", status.model),
        ("Teacher", ledger.teacher or UNDEFINED),
        ("Rounds", str(sum(not each.by_teacher for each in ledger.rounds))),
        ("Seed", str(ledger.seed)),
        ("Text of the rows", f"in the finished sheet, {HANDOUT_FOLDER}/ and earlier/. labelling/ has their vectors."),
    ]
