"""Heads on small encoders, fine-tuning, and ``--model auto``."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from decision import api, load
from decision.core.wire_questions import parse_question
from decision.runs.folder import read_run
from decision.scorers.option_texts import option_examples
from decision.support.errors import InputError, ModelError
from decision.train import auto, tuner
from decision.train.linear import Sentences, out_of_fold
from tests.support.encoders import tiny_classifier, tiny_embedder, tiny_plain_encoder
from tests.support.models import tiny_model
from tests.support.training import TEAM, tickets, write_sheet

URGENT = {"type": "noul", "instructions": "Is it urgent?"}
STATE = "refund invoice charge refund"
TUNING = {"method": "finetune", "steps": 8, "learning_rate": 0.002, "precision": "float32"}

pytestmark = pytest.mark.usefixtures("cli")


def train(rows, model=None, questions=None, **options):
    sheet = write_sheet(rows, questions=questions)[0]
    options = {"out": "router", **options}
    return api.train(sheet, questions="questions.json", model=model or tiny_embedder(), **options).findings


def test_names_and_descriptions_are_examples_unless_bare_or_shared():
    choice = {"criteria": {"card_arrival": "Where is it?", "B": "Other", "lost": "Other"}}
    assert option_examples(parse_question(choice)) == [("card arrival", 0), ("Where is it?", 0), ("lost", 2)]
    assert option_examples(parse_question({"type": "noul", "criteria": {"true": "Urgent"}})) == [("Urgent", 0)]


def test_an_option_without_rows_is_learned_from_its_text_which_no_figure_counts():
    team = {**TEAM, "criteria": {"billing": None, "technical": None, "sales": None, "shipping": "late parcel delivery"}}
    result = train(tickets(60), questions={"team": team}, holdout=0.25)
    (question,) = result.questions
    assert (question.head.option_texts, question.training_rows + question.trained.n) == (5, 60)
    assert len(read_run(Path("router/holdout")).cases) == question.trained.n
    assert load("router").decide("late parcel delivery").answers["team"].choice == "shipping"


def test_options_texts_teach_in_every_fold():
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(12, 32)).astype(np.float32), np.arange(12)
    data = centres + 0.1 * random.normal(size=centres.shape).astype(np.float32), labels, 12, labels / 12
    assert not (out_of_fold(*data, 30).argmax(axis=1) == labels).any()  # Each option's only row is held out.
    assert (out_of_fold(*data, 30, sentences=Sentences(centres, labels)).argmax(axis=1) == labels).all()


@pytest.mark.parametrize("model", [tiny_embedder, tiny_plain_encoder])
def test_a_question_that_the_encoder_cannot_answer_is_left_out_of_the_folder(model, caplog):
    result = train(tickets(60), model(), {"team": TEAM, "urgent": URGENT}, holdout=0.5)
    assert result.questions[0].trained.share > 0.8
    assert (result.questions[0].zero_shot is None) == (model is tiny_plain_encoder)
    assert "'urgent' has no head" in caplog.text
    assert list(load("router").decide(STATE).answers) == ["team"]


@pytest.mark.parametrize("model", [lambda: tiny_embedder(dense=True, prompt="query: "), tiny_plain_encoder])
def test_a_fine_tuned_folder_holds_all_that_it_needs(model, cli):
    base = shutil.copytree(model(), "base")
    result = train(tickets(160), base, holdout=0.4, **TUNING | {"steps": 40})
    assert result.validations[-1].loss < result.validations[0].loss
    assert result.questions[0].trained.share >= 0.9
    assert result.questions[0].untuned.n == result.questions[0].trained.n
    tuned, original = (load_file(f"{each}/model.safetensors") for each in ("router/encoder", "base"))
    original = {name.removeprefix("bert."): each for name, each in original.items()}
    changed = {name for name in tuned.keys() & original.keys() if not np.array_equal(tuned[name], original[name])}
    assert "encoder.layer.0.output.dense.weight" in changed
    assert "embeddings.word_embeddings.weight" not in changed
    assert cli("calibrate", "router/holdout", "--max-error", 0.2).exit_code == 0
    expected = load("router", max_error=0.2).decide(STATE).answers
    assert load("base", adapter="router", max_error=0.2).decide(STATE).answers == expected
    shutil.rmtree("base")
    Path("router").rename("moved")
    assert load("moved", max_error=0.2).decide(STATE).answers == expected
    assert not Path("moved/checkpoint.safetensors").exists()
    with pytest.raises(InputError, match="Pass --model moved"):
        load(tiny_embedder(pooling="cls"), adapter="moved")


def test_a_fine_tuned_folder_runs_on_the_fast_path_and_can_be_exported():
    train(tickets(60), **TUNING)
    source = load("router")
    assert source.scorer.info.runtime.backend == load(tiny_embedder(), backend="fast").scorer.info.runtime.backend
    api.export("router", out="exported")
    expected, found = (each.decide(STATE).answers["team"].probabilities for each in (source, load("exported")))
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_prompt_that_came_from_the_name_stays_with_the_tuned_encoder():
    train(tickets(60), shutil.copytree(tiny_embedder(), "e5-small-v2"), **TUNING)
    assert load("router").scorer.base.encoder.tokenizer.spec.prompt == "query: "


def test_a_killed_fine_tuning_resumes_to_the_same_weights(monkeypatch):
    train(tickets(80), out="whole", **TUNING)
    step = tuner.Tuner._step

    def killed(self, course, number, steps):
        if number == 5:
            raise KeyboardInterrupt
        step(self, course, number, steps)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(tuner, "CHECKPOINT_SECONDS", 0)
        patch.setattr(tuner, "_SAVING_SHARE", 1e9)
        patch.setattr(tuner.Tuner, "_step", killed)
        train(tickets(80), **TUNING)
    with pytest.raises(InputError, match="the rows changed since"):
        train(tickets(80, seed=1), **TUNING)
    steps = []
    monkeypatch.setattr(tuner.Tuner, "_step", lambda *given: steps.append(given[2]) or step(*given))
    train(tickets(80)[::-1], **TUNING)
    assert steps == [5, 6, 7]
    weights = [Path(each, "encoder/model.safetensors").read_bytes() for each in ("whole", "router")]
    assert weights[0] == weights[1]


def test_fine_tuning_is_judged_on_rows_that_the_encoder_never_saw():
    """The labels are noise, which the encoder learns by heart."""
    random = np.random.default_rng(1)
    rows = [(text, random.choice(TEAM["criteria"])) for text, _ in tickets(200)]
    (question,) = train(rows, **TUNING | {"steps": 300, "learning_rate": 0.005}).questions
    answers = load("router").decide_batch((text, None) for text, _ in rows)
    by_heart = np.mean([each.answers["team"].choice == label for each, (_, label) in zip(answers, rows, strict=True)])
    assert question.judged_on == "validation"
    assert question.trained.share <= 0.55 < by_heart


@pytest.mark.parametrize("model", ["router", "router/encoder"])
def test_training_again_starts_from_the_original_encoder(model):
    train(tickets(60), **TUNING)
    result = train(tickets(60, seed=1), model, overwrite=True)
    assert result.provenance.weights == load(tiny_embedder()).scorer.provenance.weights
    assert not Path("router/encoder").exists()


def test_several_questions_tune_one_encoder_and_a_sparse_one_gets_a_head():
    rows = [
        (text, team, "yes" if team == "technical" else "no", team * (n < 15))
        for n, (text, team) in enumerate(tickets(90))
    ]
    questions = {"team": TEAM, "urgent": URGENT, "desk": {**TEAM, "instructions": "Which desk?"}}
    sheet = write_sheet(rows, header=("text", *questions), questions=questions)
    result = api.train(sheet[0], questions=sheet[2], model=tiny_embedder(), out="router", **TUNING).findings
    assert [each.judged_on for each in result.questions] == ["validation", "validation", "cross-validation"]
    assert load("router").decide("CRASH BUG ERROR BUG").answers["urgent"].option == "yes"


def test_what_cannot_be_fine_tuned_is_refused():
    with pytest.raises(InputError, match="Pass --model auto"):
        train(tickets(60), tiny_model("t5"), **TUNING)
    with pytest.raises(InputError, match="no embedding for a head"):
        train(tickets(60), tiny_classifier(("billing", "technical", "sales")))
    with pytest.raises(InputError, match="needs 50 independent labelled rows"):
        train(tickets(30), **TUNING)
    with pytest.raises(InputError, match="diverged"):
        train(tickets(60), **TUNING | {"learning_rate": 1e30})
    train(tickets(60), out="heads")
    Path("heads/encoder").mkdir()
    with pytest.raises(InputError, match="no training wrote it"):
        train(tickets(60), out="heads", overwrite=True, **TUNING)


@pytest.fixture
def blind():
    """An encoder that gives every text one embedding."""
    from safetensors.numpy import save_file

    folder = Path(shutil.copytree(tiny_embedder(), "blind"))
    tensors = load_file(folder / "model.safetensors")
    tensors["encoder.layer.1.output.LayerNorm.weight"] *= 0
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


def test_auto_takes_the_first_that_is_about_the_best_and_skips_what_it_cannot_load(blind, cli, monkeypatch):
    names = [blind, "./missing", *(str(shutil.copytree(tiny_embedder(), name)) for name in ("fast", "slow"))]
    monkeypatch.setattr(auto, "CANDIDATES", names)
    printed = cli("train", *write_sheet(tickets(60)), "--model", "auto", "--holdout", 0.25, "--out", "router")
    report = json.loads(Path("router/report.json").read_text())
    found = [(each["chosen"], bool(each["skipped"]), each["decisions"]) for each in report["candidates"]]
    rows = report["training_rows"]
    assert found == [(False, False, rows), (False, True, 0), (True, False, rows), (False, False, rows)]
    assert all(word in printed.stdout for word in ("Standard error", "chosen", "skipped"))
    assert json.loads(Path("router/training.json").read_text())["base"]["model"] == "fast"


@pytest.mark.parametrize(("accuracy", "chosen"), [(0.885, "fast"), (0.875, "slow")])
def test_auto_allows_one_standard_error(monkeypatch, accuracy, chosen):
    slow = auto.Candidate("slow", 0.9, 0.02)
    tried = {"fast": replace(slow, model="fast", accuracy=accuracy), "slow": slow}
    monkeypatch.setattr(auto, "CANDIDATES", list(tried))
    monkeypatch.setattr(auto, "_tried", lambda options, *_: tried[options.model])
    assert [each.model for each in auto.choose_model([], auto.ModelOptions(), None) if each.chosen] == [chosen]


def test_one_row_does_not_decide_for_a_slower_model():
    accuracy, error = auto.mean_and_error(np.ones(60, np.bool_), np.arange(60))
    assert 58 / 60 < accuracy - error < 59 / 60


def test_auto_says_when_it_has_no_model_and_train_mentions_it(monkeypatch, cli):
    monkeypatch.setattr(auto, "CANDIDATES", ["./missing"])
    with pytest.raises(ModelError, match="none of its candidates"):
        train(tickets(30), "auto")
    with pytest.raises(InputError, match="takes no LoRA"):
        train(tickets(30), "auto", method="lora")
    monkeypatch.setattr("decision.loading.options.STARTER_MODEL", str(tiny_model("t5")))
    assert "--model auto" in cli("train", *write_sheet(tickets(30)), "--out", "router").stderr
