import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from decision import Choice, DecisionError, InputError, api, load
from decision.train import heads
from tests.support.checkpoints import copied
from tests.support.data import ROOT
from tests.support.encoders import NLI_LABELS, tiny_classifier, tiny_embedder, tiny_plain_encoder
from tests.support.models import edit_json, tiny_model
from tests.support.training import TEAM, tickets, write_sheet

FAMILIAR = [text for text, _ in tickets(12, seed=1)]
TEXTS = [*FAMILIAR, "", "the parcel was late", "refund [SEP] invoice", "refund charge invoice " * 12]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A calibrated folder, with its float32 and int8 exports beside it. Their base model is gone."""
    place = tmp_path_factory.mktemp("export")
    base = copied(tiny_embedder(prompt="query: ", dense=True), place)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place)
        sheet, _, questions = write_sheet(tickets(360))
        api.train(sheet, questions=questions, model=base, out="router", holdout=0.5)
        api.calibrate("router/holdout", max_error=[0.05, 0.2])
        api.export("router", out="float32")
        api.export("router", out="int8", int8=True)
        promises = {"min_precision": "team=billing:0.8", "min_recall": "team=sales:0.8", "coverage": 0.9}
        api.calibrate("router/holdout", max_error=0.05, out="promised.json", **promises)
    return place


def answers(model, texts=TEXTS, **options):
    with load(model, **options) as decider:
        return [each.answers["team"] for each in decider.decide_batch((text, None) for text in texts)]


def unfamiliar(model, texts):
    with load(model) as decider:
        return [bool(each.unfamiliar) for each in decider.decide_batch((text, None) for text in texts)]


def table(found):
    return np.array([list(each.probabilities.values()) for each in found])


def stored(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_float32_repeats_the_trained_folder_with_its_reasons(trained):
    before, after = (answers(trained / name, max_error=0.05) for name in ("router", "float32"))
    assert table(after) == pytest.approx(table(before), abs=1e-4)
    assert [each.reason for each in after] == [each.reason for each in before]
    assert {None, "blank", "unfamiliar"} <= {each.reason for each in after}


def test_a_moved_folder_needs_no_base_no_flag_and_no_torch(trained, tmp_path):
    base = Path(shutil.copytree(tiny_embedder(), tmp_path / "base"))
    (tmp_path / "q.json").write_text(json.dumps({"team": TEAM}))
    api.export(base, questions=tmp_path / "q.json", out=tmp_path / "out")
    expected = load(base).decide("a refund", {"team": TEAM})
    shutil.rmtree(base)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "decision", "ask", "a refund", "--model", moved, "--json"],
        capture_output=True,
        text=True,
        check=True,
    )
    found = json.loads(done.stdout)
    assert found["answers"]["team"]["probabilities"] == pytest.approx(expected.answers["team"].probabilities, abs=1e-5)
    assert [each["code"] for each in found["warnings"]] == ["uncalibrated"]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "transformers", "onnx", "sklearn", "scipy", "huggingface_hub", "yaml"}


def export_with_tight_promises(trained):
    """Their thresholds lie amid the answers, so that each holds some back."""
    calibration = stored(trained / "promised.json") | {"temperatures": {}, "questions": {}}  # Far from 0 and 1.
    calibration["thresholds"][0]["min_probability"] = 0.1
    (trained / "tight.json").write_text(json.dumps(calibration))
    p = table(answers(trained / "router", FAMILIAR, calibration=trained / "tight.json"))
    options = list(answers(trained / "router")[0].probabilities)
    for each in calibration["option_thresholds"]:
        at = options.index(each["option"])
        among = np.sort(p[(p.argmax(axis=1) == at) == ("min_precision" in each), at])
        each["min_probability"] = among[-2:].mean()
    (trained / "tight.json").write_text(json.dumps(calibration))
    api.export(trained / "router", out=trained / "tight", calibration=trained / "tight.json")
    assert {None, "suspected", "uncertain"} <= {each.reason for each in answers(trained / "tight", max_error=0.05)}


@pytest.mark.parametrize("name", ["float32", "int8", "tight"])
def test_the_program_in_the_docs_gives_the_same_answers(trained, name, monkeypatch, capsys):
    if name == "tight":
        export_with_tight_promises(trained)
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/encoders.md").read_text(encoding="utf-8"), re.S)
    assert set(re.findall(r"^(?:from|import) (\w+)", program, re.M)) - sys.stdlib_module_names == {
        "numpy",
        "onnxruntime",
        "tokenizers",
    }
    for text, expected in zip(TEXTS, answers(trained / name, max_error=0.05), strict=True):
        monkeypatch.setattr(sys, "argv", ["answer.py", str(trained / name), text])
        exec(program, {})
        assert json.loads(capsys.readouterr().out) == {
            "question": "team",
            "answer": expected.choice,
            "probability": pytest.approx(expected.probability, abs=1e-4),
            "automate": expected.automate,
        }


@pytest.mark.parametrize("int8", [False, True])
def test_rows_that_fit_no_option_stay_unfamiliar_in_a_stored_folder_and_its_export(tmp_path, monkeypatch, int8):
    monkeypatch.chdir(tmp_path)
    sheet, _, questions = write_sheet(tickets(90))
    api.train(sheet, questions=questions, model=tiny_embedder(), out="plain", holdout=0.3)
    texts = [f"{text} the parcel" for text, _ in tickets(40, seed=2)]
    passing = [text for text, far in zip(texts, unfamiliar("plain", texts), strict=True) if not far][:3]
    with load(tiny_embedder()) as base:
        none = np.concatenate([each.states for each in base.scorer.embed(passing)])
    fit = heads.fit_head
    monkeypatch.setattr(heads, "fit_head", lambda *data, **settings: fit(*data, **settings).with_none_rows(none))
    api.train(sheet, questions=questions, model=tiny_embedder(), out="taught", holdout=0.3)
    api.export("taught", out="exported", int8=int8)
    assert unfamiliar("taught", passing) == unfamiliar("exported", passing) == [True] * 3
    stored_far, exported_far = (np.array(unfamiliar(name, texts + FAMILIAR)) for name in ("taught", "exported"))
    assert not stored_far.all()
    assert (stored_far != exported_far).mean() <= 0.1 * int8


def test_int8_certifies_the_promises_again(trained, tmp_path):
    earlier = stored(trained / "promised.json")
    for each in (*earlier["option_thresholds"], *earlier["answer_sets"]):
        each["min_probability"] = 0.123
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    api.export(trained / "router", out=tmp_path / "out", int8=True, calibration=tmp_path / "earlier.json")
    own = stored(tmp_path / "out/calibration.json")
    for key in ("option_thresholds", "answer_sets"):
        for new, old in zip(own[key], earlier[key], strict=True):
            assert new.pop("min_probability") not in (None, old.pop("min_probability"))
            assert new == old


def test_int8_gets_the_certificate_of_its_own_answers_and_refuses_that_of_float32(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own, earlier = (stored(trained / name / "calibration.json") for name in ("int8", "router"))
    assert (own["provenance"]["quantization"], own["fitted_on"]) == ("int8", earlier["fitted_on"])
    assert [each["max_error"] for each in own["thresholds"]] == [0.05, 0.2]
    # The whole sheet, of which calibrate leaves out the training rows.
    api.calibrate(trained / "sheet.csv", model=trained / "int8", max_error=[0.05, 0.2], out="again.json")
    again, kept, left = (
        each["thresholds"][0]["min_probability"] for each in (stored(Path("again.json")), own, earlier)
    )
    assert 1 - kept == pytest.approx(1 - again, rel=1e-3)
    assert kept != left
    assert np.abs(table(answers(trained / "int8")) - table(answers(trained / "router"))).max() > 0
    with pytest.raises(InputError, match="quantization was none and is now int8"):
        load(trained / "int8", calibration=trained / "router/calibration.json")


def test_int8_without_held_out_rows_is_refused_and_without_labels_has_no_thresholds(trained, cli):
    shutil.copytree(trained / "router", "router", ignore=shutil.ignore_patterns("holdout"))
    result = cli("export", "router", "--out", "out", "--int8")
    assert (result.exit_code, Path("out").exists()) == (2, False)
    assert "--data" in result.stderr
    Path("new.csv").write_text("text\n" + "\n".join(FAMILIAR))
    result = cli("export", "router", "--out", "out", "--int8", "--data", "new.csv")
    assert "of 12 answers" in result.stdout
    assert "not calibrated" in result.stdout
    assert "needs a calibration" in cli("ask", "refund", "--model", "out", "--max-error", 0.05).stderr


def test_options_may_come_in_any_order_and_other_questions_are_refused(trained):
    decider = load(trained / "int8", max_error=0.05)
    expected = decider.decide(FAMILIAR[0]).answers["team"]
    found = decider.decide(FAMILIAR[0], {"other": {**TEAM, "criteria": TEAM["criteria"][::-1]}}).answers["other"]
    assert (found.probabilities, found.automate) == (pytest.approx(expected.probabilities), expected.automate)
    with pytest.raises(InputError, match="only the questions that it was exported with"):
        decider.decide("refund", {"team": Choice(criteria=["billing", "sales"])})


def test_a_classifier_keeps_its_labels_by_name(cli):
    question = {"criteria": ["positive", "negative"]}
    Path("q.json").write_text(json.dumps({"team": question}))
    assert cli("export", tiny_classifier(), "--questions", "q.json", "--out", "out").exit_code == 0
    expected = load(tiny_classifier()).decide_batch((text, {"team": question}) for text in TEXTS)
    assert table(answers("out")) == pytest.approx(table([each.answers["team"] for each in expected]), abs=1e-5)


def test_a_state_of_several_columns_keeps_its_recipe(cli):
    rows = [(text, f"note {number % 4}", team) for number, (text, team) in enumerate(tickets(60))]
    sheet = write_sheet(rows, header=("subject", "body", "team"))
    columns = ["--state-column", "subject", "--state-column", "body"]
    assert cli("train", *sheet, *columns, "--model", tiny_plain_encoder(), "--out", "router").exit_code == 0
    assert cli("export", "router", "--out", "out").exit_code == 0
    swapped = [{"body": "note 1", "subject": "refund"}]
    assert table(answers("out", swapped)) == pytest.approx(table(answers("router", swapped)), abs=1e-4)
    assert "other_state" in {each.code for each in load("out").decide("refund").warnings}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (tiny_model, "is a language model, and only small encoders"),
        (lambda: tiny_classifier(NLI_LABELS), "a pass of its own"),
        (lambda: tiny_embedder("modernbert"), "does not implement the architecture 'modernbert'"),
        (tiny_plain_encoder, "until it is trained"),
        (lambda: "openai:some-model", "runs in another program"),
    ],
)
def test_a_model_that_cannot_be_exported_says_why(cli, model, message):
    Path("q.json").write_text(json.dumps({"team": TEAM}))
    result = cli("export", model(), "--questions", "q.json", "--out", "out")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert [path.name for path in Path().iterdir()] == ["q.json"]


def test_a_folder_that_exists_is_left_alone(trained, cli):
    assert "left alone" in cli("export", trained / "router", "--out", trained / "int8").stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.onnx.data").write_bytes(b"x"), "is not the file that export.json describes"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer.json: missing"),
        (lambda folder: (folder / "calibration.json").unlink(), "calibration.json: missing"),
        (lambda folder: edit_json(folder / "export.json", format=2), "Upgrade decision"),
        (
            lambda folder: (path := folder / "export.json").write_text(path.read_text().replace("sales", "other")),
            "not the one that the graph answers",
        ),
    ],
)
def test_a_damaged_folder_is_refused(trained, tmp_path, damage, message):
    damage(folder := copied(trained / "float32", tmp_path))
    with pytest.raises(DecisionError, match=message):
        load(folder)


def test_a_later_calibration_applies_and_says_that_the_graph_lacks_it(trained, tmp_path, caplog):
    folder = copied(trained / "float32", tmp_path)
    load(folder)
    assert "newer than the export" not in caplog.text
    edit_json(folder / "calibration.json", questions={}, temperatures={"choice": 1000.0})
    assert answers(folder)[0].probability < 0.4
    assert "newer than the export" in caplog.text


def test_check_passes_and_training_names_the_source(trained, cli):
    checked = cli("check", trained / "int8")
    assert (checked.exit_code, "onnx, cpu, int8" in checked.stdout) == (0, True)
    assert "decision ask 'I was charged twice.' --model" in checked.stderr
    result = cli("train", trained / "sheet.csv", "--model", trained / "int8", "--out", "new")
    assert "needs the model that it came from" in result.stderr


def test_a_fine_tuned_folder_exports_its_own_encoder(cli):
    sheet = [*write_sheet(tickets(60)), "--method", "finetune", "--steps", 3]
    assert cli("train", *sheet, "--model", tiny_embedder(), "--out", "router").exit_code == 0
    assert cli("export", "router", "--out", "out").exit_code == 0
    assert table(answers("out")) == pytest.approx(table(answers("router")), abs=1e-4)
