import json
from dataclasses import replace

import pytest

from decision.core.questions import Choice
from decision.evaluate.summary import summarise
from decision.reports.render import Matrix
from decision.reports.render.html import to_html
from decision.reports.render.markdown import to_markdown
from decision.reports.run_findings import cautions, conclusions
from decision.reports.run_report import run_document, run_json
from decision.reports.run_tables import question_sections
from tests.support.runs import calibrated_logits, run_from_logits, run_of


@pytest.mark.parametrize(
    ("scale", "verdict"), [(1, "no miscalibration"), (3, "overconfident"), (0.3, "underconfident")]
)
def test_the_report_says_which_way_the_probabilities_err(scale, verdict):
    logits, gold = calibrated_logits(2000, 3)
    summary = summarise(run_from_logits(scale * logits, gold))
    assert verdict in conclusions(summary)[1].text
    assert not cautions(summary)


@pytest.mark.parametrize(("right", "warning"), [(90, "does not beat"), (92, "too few to show")])
def test_high_accuracy_is_no_merit_when_one_label_is_that_common(right, warning):
    logits = [[1, 0]] * (190 - right) + [[0, 1]] * (right - 90)
    summary = summarise(run_from_logits(logits, [0] * 90 + [1] * 10))
    assert warning in cautions(summary)[0].text
    assert "baseline of 90.0%" in cautions(summary)[0].text


@pytest.mark.parametrize(
    "run",
    [
        run_of([]),
        run_from_logits([[0.0]], [0]),
        run_from_logits([[1, 0]] * 2, [None, None]),
        run_from_logits([[1, 0]] * 2, [0, 1], failed=[0, 1]),
        run_from_logits([[800, 0]] * 2, [0, 1], groups="aa"),
        run_from_logits(*calibrated_logits(300, 77)),
    ],
    ids=["empty", "one option", "unlabelled", "all failed", "one group", "77 options"],
)
def test_any_run_has_a_report_without_nan(run):
    summary = summarise(run)
    assert json.loads(json.dumps(run_json(summary), allow_nan=False))["decisions"] == run.size
    for rendered in (to_html(run_document(summary)), to_markdown(run_document(summary))):
        assert not {"nan", "nan%", "None", "inf"} & set(rendered.replace("<", " ").replace(">", " ").split())


def test_the_page_shows_an_errors_text_as_text():
    run = run_from_logits([[3, 0]] * 2, [0, 1], question=Choice(criteria=["<b>", "=1+1"]))
    cases = tuple(replace(case, state={"text": "<script>alert(1)</script>"}) for case in run.cases)
    page = to_html(run_document(summarise(replace(run, cases=cases))))
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert page.count("<svg") == 2


def test_a_report_without_texts_says_why():
    bare = run_from_logits([[3, 0]] * 2, [0, 1])
    run = replace(bare, cases=tuple(replace(case, state="secret") for case in bare.cases))
    bare = replace(bare, cases=tuple(replace(case, state=None) for case in bare.cases))
    assert "--no-text" not in to_markdown(run_document(summarise(run)))
    assert "left out, as --no-text asks" in to_markdown(run_document(summarise(run, text=False)))
    assert "the run keeps none" in to_markdown(run_document(summarise(bare)))


def test_the_sentence_on_thresholds_agrees_with_the_chart():
    logits = [[5 - row / 10, 0] for row in range(40)]
    text = conclusions(summarise(run_from_logits(logits, [0] * 12 + [1] * 2 + [0] * 12 + [1] * 14)))[-1].text
    assert "the 26 most confident, and 7.7% are wrong. The top 12 are all right" in text


def test_a_wide_questions_matrix_has_the_most_confused_options_and_all_their_rows():
    logits, gold = calibrated_logits(1000, 77)
    summary = summarise(run_from_logits(logits, gold))
    (section,) = next(question_sections(summary)).parts
    (matrix,) = (part for part in section.parts if isinstance(part, Matrix))
    worst = next(each for each in summary.questions[0].confusions if each.label != each.answer)
    assert (matrix.labels[:2], matrix.counts[0][1]) == ([worst.label, worst.answer], worst.count)
    assert [sum(row) for row in matrix.counts] == [list(gold).count(int(name.split()[1])) for name in matrix.labels]
    assert len(matrix.labels) <= 12
