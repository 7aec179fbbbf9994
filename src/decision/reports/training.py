"""The report of ``train``."""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from decision.reports.charts import BLUE, ORANGE
from decision.reports.clusters import cluster_findings, cluster_table
from decision.reports.numbers import UNDEFINED, counted, decimal, percent, percent_range
from decision.reports.provenance import model_facts
from decision.reports.render import (
    Bar,
    Canvas,
    Cell,
    Chart,
    Charts,
    Document,
    Facts,
    Finding,
    Paragraph,
    Part,
    Section,
    Table,
)
from decision.reports.render.text import excerpt
from decision.reports.wholes import whole_findings
from decision.support.storage import FORMAT
from decision.train.labelled import LEAST_HOLDOUT
from decision.train.results import Accuracy, QuestionResult, TrainingResult
from decision.train.settings import HOLDOUT_FOLDER
from decision.train.tag_figures import tag_figures

_TRAINED = {"head": "Head", "finetune": "Fine-tuned", "lora": "LoRA", "cluster": "Clusters"}
_JUDGED_ON = {
    "holdout": "On held-out rows.",
    "cross-validation": "By cross-validation. It also chose the head's settings, which flatters the head a little.",
    "validation": "On the validation rows. They also chose the adapter's step, which flatters it a little.",
}
_UNSEEN = "On the validation rows, which the encoder never saw. The saved head has learned them too."
_ZERO_SHOT = "Zero-shot is the untrained model, on a sample of those rows."
_ONE_OFF = "Questions that do not recur"
_STILL_RISING = 0.02  # From the last doubling of the rows.


def training_json(result: TrainingResult) -> dict[str, Any]:
    def accuracy(each: Accuracy | None) -> dict[str, Any] | None:
        return {**asdict(each), "accuracy": each.share} if each else None

    return {
        "format": FORMAT,
        "method": result.method,
        "adapter": str(result.folder),
        "holdout": str(result.folder / HOLDOUT_FOLDER) if result.holdout else None,
        "text_of_rows": _text_kept(result),
        "training_rows": result.training_rows,
        "holdout_rows": len(result.holdout.cases) if result.holdout else 0,
        "questions": [
            asdict(each) | {key: accuracy(getattr(each, key)) for key in ("trained", "zero_shot", "tfidf", "untuned")}
            for each in result.questions
        ],
        "tags": {name: tag_figures(result, name) for name in result.tags},
        "wholes": [asdict(each) for each in result.wholes],
        "validations": [asdict(each) for each in result.validations],
        "candidates": [asdict(each) for each in result.candidates],
        "seed": result.seed,
        "data": result.source.model_dump(exclude={"origin"}),
        "provenance": result.provenance.model_dump(),
    }


def training_document(result: TrainingResult) -> Document:
    held_out = f"{len(result.holdout.cases):,} held out" if result.holdout else "none held out"
    tags = {tag for each in result.tags.values() for tag in each}
    plain = replace(result, questions=tuple(each for each in result.questions if each.name not in tags))
    parts: list[Part] = [
        *_model_labels(result),
        *_candidates(result),
        *whole_findings(result.wholes),
        *_overview(plain),
        *(_question(plain, question) for question in plain.questions),
        *(section for name in result.tags for section in _tags(result, name)),
    ]
    if result.validations:
        parts.append(_validations(result))
    parts.append(Paragraph(_text_kept(result)))
    facts = [*model_facts(result.provenance), ("Data", result.source.name), ("Seed", str(result.seed))]
    parts.append(Section("Provenance", [Facts(facts)], detail=True, folded=True))
    subtitle = f"{result.provenance.model}, trained on {counted(result.training_rows, 'row')} with {held_out}"
    return Document(f"Training on {result.source.name}", subtitle, parts)


def _text_kept(result: TrainingResult) -> str:
    if result.holdout is None:
        return "The folder holds the questions, and no text of the rows."
    place = f"{HOLDOUT_FOLDER}/, which the model runs without,"
    if any(case.state is not None for case in result.holdout.cases):
        return f"{place} holds the text of the held-out rows. --no-text leaves their states out."
    return f"The folder holds no state's text. {place} has the held-out rows' ids, categories, labels and questions."


def _judged_on(result: TrainingResult, question: QuestionResult) -> str:
    """With what the untrained model was judged on."""
    if question.clusters:
        return "On the labelled rows, which taught nothing. Zero-shot is the untrained model."
    is_unseen = (result.method, question.judged_on) == ("finetune", "validation")
    return f"{_UNSEEN if is_unseen else _JUDGED_ON[question.judged_on]} {_ZERO_SHOT * bool(question.zero_shot)}".strip()


def _model_labels(result: TrainingResult) -> list[Finding]:
    cases = result.holdout.cases if result.holdout else ()
    if not (by_model := sum(bool(case.model_labelled) for case in cases)):
        return []
    text = f"The labels of {by_model:,} of the {counted(len(cases), 'held-out row')} are a model's answers"
    return [Finding(f"{text}, so accuracy is only agreement with it. They certify nothing.", "warn")]


def _candidates(result: TrainingResult) -> list[Part]:
    if not result.candidates:
        return []
    rows = [
        [each.model.rpartition("/")[2], *[UNDEFINED] * 3, "skipped"]
        if each.skipped
        else [
            each.model.rpartition("/")[2],
            percent(each.accuracy),
            percent(each.standard_error),
            f"{each.rows_a_second:,.0f}",
            "chosen" * each.chosen,
        ]
        for each in result.candidates
    ]
    labels = counted(max(each.decisions for each in result.candidates), "training label")
    caption = (
        f"A head's cross-validated accuracy on {labels}. The fastest within a standard error of the best is chosen."
    )
    table = Table(["Model", "Accuracy", "Standard error", "Rows a second", ""], rows, "lrrrl", caption)
    return [
        Section("Models tried", [table, *(Finding(each.skipped, "warn") for each in result.candidates if each.skipped)])
    ]


def _overview(result: TrainingResult) -> list[Part]:
    """Several questions in one table, with a finding that they all share said once."""
    if len(result.questions) < 2:
        return []
    names: dict[Finding, list[str]] = {}
    rows = []
    for question in result.questions:
        name, trained = excerpt(question.name or _ONE_OFF, 60), question.trained
        for finding in _findings(result, question):
            names.setdefault(finding, []).append(name)
        others = [percent(each.share if each else None) for each in (question.zero_shot, question.tfidf)]
        own = (
            [percent(trained.share), percent_range(trained.interval), f"{trained.n:,}"] if trained else [UNDEFINED] * 3
        )
        rows.append([name, *own, *others])
    findings = [
        finding if len(of) == len(rows) else replace(finding, text=f"{', '.join(of)}: {finding.text}")
        for finding, of in names.items()
    ]
    header = ["Question", _TRAINED[result.method], "95% interval", "Rows", "Zero-shot", "TF-IDF"]
    sentences = (each for question in result.questions for each in re.split(r"(?<=\.) ", _judged_on(result, question)))
    judged = " ".join(dict.fromkeys(sentences))
    is_unmeasured = all(each.clusters and not each.trained for each in result.questions)
    return [*findings] if is_unmeasured else [*findings, Table(header, rows, caption=judged)]


def _question(result: TrainingResult, question: QuestionResult) -> Section:
    trained = _TRAINED[result.method]
    compared = {
        trained: question.trained,
        "Head alone": question.untuned,
        "Zero-shot": question.zero_shot,
        "TF-IDF": question.tfidf,
    }
    rows: list[list[str | Cell]] = [
        [name, Cell(percent(a.share), bar=Bar(a.share, a.interval)), percent_range(a.interval), f"{a.n:,}"]
        for name, a in compared.items()
        if a is not None
    ]
    parts: list[Part] = [*_findings(result, question)]
    if rows:
        parts.append(Table(["Method", "Accuracy", "95% interval", "Rows"], rows, caption=_judged_on(result, question)))
    if question.clusters:
        parts.append(cluster_table(question.clusters))
    if head := question.head:
        reads = "the state and the question" if head.reads_question else "the state alone"
        chosen = f"layer {head.layer} of {head.depth}, which reads {reads}, and C = {head.inverse_strength:g}"
        chosen = f"C = {head.inverse_strength:g}" if head.depth == 1 else chosen
        extra = (
            f" It also learned from {head.option_texts:,} names and descriptions of options, which no figure counts."
        )
        parts.append(Paragraph(f"For the head, cross-validation chose {chosen}.{extra * bool(head.option_texts)}"))
    if len(question.curve) > 1:
        points = [[f"{point.rows:,}", percent(point.head), percent(point.tfidf)] for point in question.curve]
        caption = "The learning curve: cross-validated accuracy within the training rows."
        parts += [Table(["Fitted on", trained, "TF-IDF"], points, "rrr", caption), Charts([_curve_chart(question)])]
    return Section(question.name or _ONE_OFF, parts, detail=len(result.questions) > 1)


def _tags(result: TrainingResult, name: str) -> Iterator[Section]:
    """By F1, since a tag's accuracy is high for never selecting it."""
    if not (own := [each for each in result.questions if each.name in result.tags[name]]):
        return
    figures = tag_figures(result, name)
    titles = {"trained": _TRAINED[result.method], "untuned": "Head alone", "zero_shot": "Zero-shot", "tfidf": "TF-IDF"}
    shown = {title: figures[key] for key, title in titles.items() if figures[key]}
    rows = [
        [excerpt(tag, 60), *(decimal(each["f1"].get(tag), 2) for each in shown.values())]
        for tag in (part.removeprefix(f"{name}.") for part in result.tags[name])
    ]
    rows.append(["Micro F1", *(decimal(each["micro_f1"]) for each in shown.values())])
    table = Table(["Tag", *shown], rows, caption=f"Each tag's F1 at a probability of 0.5. {_judged_on(result, own[0])}")
    micro = {key: each["micro_f1"] or 0.0 for key, each in figures.items() if each}
    ahead = [titles[key] for key, value in micro.items() if value > micro.get("trained", 1.0)]
    behind = f"{' and '.join(ahead)} did better on these rows. Label more of them, or try a larger model."
    findings = [Finding(behind, "warn")] if ahead else []
    yield Section(f"Tags: {excerpt(name, 60)}", [*findings, *_lacking(result, own[0]), table])


def _findings(result: TrainingResult, question: QuestionResult) -> list[Finding]:
    trained, untrained, tfidf = question.trained, question.zero_shot, question.tfidf
    found = cluster_findings(question.clusters, is_measured=trained is not None) if question.clusters else []
    if trained and untrained:
        change = f"Training takes accuracy from {percent(untrained.share)} to {percent(trained.share)}."
        if trained.interval.low > untrained.interval.high:
            found.append(Finding(change, "good"))
        elif trained.share > untrained.share:
            found.append(Finding(f"{change} On so few rows, that may be chance."))
        elif question.clusters:
            remedy = "use the untrained model, or learn from the labels with --method head"
            found.append(Finding(f"{change} That is no gain: {remedy}.", "warn"))
        else:
            found.append(Finding(f"{change} That is no gain: label more rows, or leave this adapter out.", "warn"))
    if trained and question.untuned and question.untuned.share > trained.share:
        text = f"A head alone gets {percent(question.untuned.share)}, so these rows show no gain from fine-tuning."
        found.append(Finding(text, "warn" if question.untuned.share > trained.interval.high else "plain"))
    if trained and tfidf and tfidf.interval.low > trained.share:
        text = f"TF-IDF, which needs no language model, gets {percent(tfidf.share)}. Try a larger model."
        found.append(Finding(text, "warn"))
    if len(question.curve) > 1 and (gain := question.curve[-1].head - question.curve[-2].head) >= _STILL_RISING:
        found.append(Finding(f"More labels should help: the last doubling added {100 * gain:.1f} points."))
    return [*found, *_lacking(result, question)]


def _lacking(result: TrainingResult, question: QuestionResult) -> list[Finding]:
    trained, found = question.trained, []
    if question.labels_lacking:
        lead = "The holdout is small" if result.holdout else "Every row went into training"
        more = f"at least {question.labels_lacking:,} more labelled rows"
        found.append(Finding(f"{lead}. To certify 5% error as well, train again with {more}.", "warn"))
    elif question.judged_on == "holdout" and trained and trained.n < LEAST_HOLDOUT:
        remedy = f"{'Label' if question.clusters else 'Hold out'} {LEAST_HOLDOUT} or more"
        text = f"{trained.n:,} held-out labels are few for certifying 5% error. {remedy}."
        found.append(Finding(text, "warn"))
    return found


def _curve_chart(question: QuestionResult) -> Chart:
    def draw(axes: Canvas) -> None:
        rows = [point.rows for point in question.curve]
        axes.plot(rows, [point.head for point in question.curve], color=BLUE, marker="o", label="Head", clip_on=False)
        axes.plot(rows, [point.tfidf for point in question.curve], color=ORANGE, marker="o", label="TF-IDF")
        axes.set(xscale="log", xlabel="Rows fitted on", ylabel="Accuracy")
        axes.set_ylim(top=min(1, axes.get_ylim()[1]))
        axes.set_xticks(rows, [f"{count:,}" for count in rows])
        axes.minorticks_off()
        axes.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 1):g}%")
        axes.legend(loc="lower right")

    return Chart("Learning curve", "While the line still rises at its right end, more labels will help.", draw)


def _validations(result: TrainingResult) -> Section:
    is_lora = result.method == "lora"
    kept = min(result.validations, key=lambda each: each.loss) if is_lora else result.validations[-1]
    rows = [
        [f"{v.step:,}", f"{v.examples:,}", decimal(v.loss), percent(v.accuracy), "kept" if v is kept else ""]
        for v in result.validations
    ]
    caption = "On the validation rows" + (
        ". The step with the lowest loss is saved." if is_lora else ", before the heads."
    )
    return Section("Learning curve", [Table(["Step", "Examples", "Log loss", "Accuracy", ""], rows, "rrrrl", caption)])
