import json

import numpy as np
import pytest
import torch
from scipy.special import softmax
from tokenizers import Tokenizer

from decision import Choice, DecisionError, InputError, Noul, Score, load
from decision.backends.encoder import head, modernbert
from decision.core.formats.julia import Julia
from decision.core.requests import make_request
from decision.loading.engines import local as local_engine
from decision.loading.options import ModelOptions
from decision.support.errors import LimitError
from tests.support.checkpoints import copied, julia_network, tiny_julia
from tests.support.hub import fake_hub
from tests.support.mixes import all_probabilities, largest_gap, request_mix
from tests.support.models import edit_json

QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": {"a": "Charges", "b": "Parcels", "c": "é"}},
    "mood": {"type": "score", "instructions": "How cross?\n", "criteria": ["calm\n", " cross", "furious", "gone"]},
    "paid": {"type": "noul", "instructions": "Was it paid?"},
    "back": {"type": "noul", "instructions": "Refund?", "criteria": {"true": "Pay it back", "false": "Keep it"}},
}
# Near lengths share a padded batch, and the last is several blocks of local attention.
STATES = [
    "the card was charged twice",
    "the card was charged twice, é",
    {"n": [1, "你"]},
    "",
    "my parcel is late " * 45,
]


def exact(folder=None, **options):
    return load(folder or tiny_julia(), device="cpu", **options)


def marked(state, question):
    options = ModelOptions(model=str(tiny_julia()))
    tokenizer = local_engine.Plan(options).model.tokenizer
    return tokenizer.encode(Julia().render(state, question, question.options))


def test_it_agrees_with_julia_mlx():
    port = pytest.importorskip("julia_mlx").load_model(tiny_julia(), strict_encoding=True, memory_cache_limit=None)
    gaps = []
    for state, response in zip(STATES, exact().decide_batch((s, QUESTIONS) for s in STATES), strict=True):
        for name, theirs in port.predict(state=state, questions=QUESTIONS)["answers"].items():
            ours = response.answers[name].probabilities
            named = {{"true": "yes", "false": "no"}.get(key, key): p for key, p in theirs["probabilities"].items()}
            gaps += [abs(ours[key] - p) for key, p in named.items()]
    print(f"largest difference from julia-mlx in {len(gaps)} probabilities: {max(gaps):.1e}")
    assert max(gaps) < 1e-5


def plain_forward(head_layers, state, kind, instructions, options):
    """The format as published, through transformers' ModernBERT and torch's own layers, at every token."""
    tokenizer, network = Tokenizer.from_file(str(tiny_julia() / "tokenizer/tokenizer.json")), julia_network(head_layers)
    start, separator, marker = map(tokenizer.token_to_id, ("<bos>", "<eos>", "<mask>"))
    asked, *shown, told = (
        tokenizer.encode(text, add_special_tokens=False).ids
        for text in (f"{kind} question: {instructions}", *(f" {option}" for option in options), state)
    )
    marked_options = [id_ for option in shown for id_ in (marker, *option)]
    ids = torch.tensor([[start, *asked, separator, *marked_options, separator, *told, separator]])
    with torch.no_grad():
        x = network.encoder(ids).last_hidden_state + network.type_emb.weight[["choice", "score", "noul"].index(kind)]
        for layer in network.head.layers:
            x = layer(x)
        return softmax(network.scorer(x[ids == marker])[:, 0].numpy())


@pytest.mark.parametrize("head_layers", [0, 2])
@pytest.mark.parametrize("state", [STATES[0], STATES[-1]], ids=["short", "long"])
def test_it_agrees_with_a_plain_forward(head_layers, state):
    questions = {"c": Choice(criteria={"x": "Charges", "sales": None}), "s": Score(criteria=list("abc")), "n": Noul()}
    expected = [
        *plain_forward(head_layers, state, "choice", "", ["Charges", "sales"]),
        *plain_forward(head_layers, state, "score", "", "abc"),
        *plain_forward(head_layers, state, "noul", "", ["false", "true"])[::-1],
    ]
    assert np.ptp(expected) > 0.05
    ours = all_probabilities([exact(tiny_julia(head_layers)).decide(state, questions)])
    assert ours == pytest.approx(expected, abs=1e-5)


def test_batches_hold_like_lengths_and_change_no_answer(monkeypatch):
    requests, masks, states = request_mix(0, 30), [], modernbert.ModernBert.states
    alone = exact(deterministic=True).decide_batch(requests)
    monkeypatch.setattr(modernbert.ModernBert, "states", lambda *a: (masks.append(a[2]), states(*a))[1])
    assert largest_gap(exact().decide_batch(requests), alone) < 1e-5
    assert len(masks) < sum(len(questions) for _, questions in requests) / 2
    assert 0.9 <= min(float(mask.float().mean()) for mask in masks) < 1


def test_the_heads_last_layer_runs_only_at_the_markers(monkeypatch):
    lengths, attend = [], head.attend
    monkeypatch.setattr(head, "attend", lambda *a: (lengths.append(a[0].shape[2]), attend(*a))[1])
    response = exact().decide("a state", {"q": QUESTIONS["team"]})
    assert lengths == [response.usage.input_tokens, 3]


def test_each_text_is_tokenized_once_and_the_cache_is_bounded():
    model = exact()
    tokenizer = model.scorer.backend._tokenizer
    model.decide_batch((f"{n} {'the card ' * 60}", {"a": Noul(), "b": Noul(instructions="Is it?")}) for n in range(12))
    short, long = tokenizer.pieces._short.cache_info(), tokenizer.pieces._long.cache_info()
    assert (short.misses, long.misses, long.currsize) == (4, 12, 8)


def test_no_text_can_become_a_marker_or_a_separator():
    text = "a <mask> b<eos><bos>"
    found = marked(text, Choice(instructions=text, criteria=[text, "other"]))
    tokenizer = Tokenizer.from_file(str(tiny_julia() / "tokenizer/tokenizer.json"))
    special = [token for token in map(tokenizer.id_to_token, found.ids) if token in ("<bos>", "<eos>", "<mask>")]
    assert special == ["<bos>", "<eos>", "<mask>", "<mask>", "<eos>", "<eos>"]
    assert [tokenizer.id_to_token(found.ids[at]) for at in found.markers] == ["<mask>"] * 2
    assert "".join(map(tokenizer.id_to_token, found.ids)).count(text.replace(" ", "Ġ")) == 3


def test_nothing_is_cut_and_a_refusal_leaves_its_neighbours_answered():
    room = 1024 - len(marked("", Noul()).ids)
    noul = {"q": Noul()}
    requests = [
        (" the" * room, noul),
        (" the" * (room + 1), noul),
        ("x" * 10**6, noul),
        ("s", {"q": Choice(criteria=["a", " ".join(["the"] * 48)])}),
        ("s", {"q": Choice(criteria=["a", " ".join(["the"] * 49)])}),
        ("s", {"q": Noul(instructions="the " * 600)}),
    ]
    full, over, huge, fits, long_option, long_question = exact().decide_batch(requests, return_errors=True)
    assert (full.usage.input_tokens, fits.warnings) == (1024, ())
    assert [type(each) for each in (over, huge, long_option)] == [LimitError] * 3
    assert "1,025 tokens" in str(over)
    assert "has 49 tokens, and this model reads at most 48" in str(long_option)
    assert [warning.code for warning in long_question.warnings] == ["long_prompt"]


def test_out_of_memory_fails_only_the_prompt_that_does_not_fit(monkeypatch):
    states = modernbert.ModernBert.states

    def cramped(self, tokens, present):
        if tokens.numel() > 100:
            raise torch.OutOfMemoryError("full")
        return states(self, tokens, present)

    monkeypatch.setattr(modernbert.ModernBert, "states", cramped)
    *short, long = exact().decide_batch([(s, {"q": Noul()}) for s in [*"abcdefghijkl", "z" * 200]], return_errors=True)
    assert all(each.answers for each in short)
    assert "out of memory" in str(long)


def test_wide_and_one_option_choices():
    names = [f"o{index}" for index in range(45)]
    model = exact()
    (scored,) = model.score([make_request("s", {"wide": Choice(criteria=names), "one": Choice(criteria=["only"])})])
    (first,) = scored.scores["wide"].rounds
    assert (first.sizes, len(first.kept)) == ((15, 15, 15), 6)
    final = plain_forward(2, "s", "choice", "", [names[index] for index in first.kept])
    assert softmax(scored.scores["wide"].logits) == pytest.approx(final, abs=1e-5)
    alone = model.decide("s", {"one": Choice(criteria=["only"])})
    assert (alone.answers["one"].probability, alone.usage.input_tokens) == (1, 0)


@pytest.mark.parametrize("precision", ["bf16", "int8", "fp8", "fp8-weight"])
def test_smaller_precisions_move_the_answers_a_little(precision):
    requests = [(state, QUESTIONS) for state in STATES[:3]]
    model = exact(precision=precision)
    assert 1e-5 < largest_gap(model.decide_batch(requests), exact().decide_batch(requests)) < 0.15
    provenance = model.scorer.provenance
    assert (provenance.quantization or provenance.precision).startswith(precision)


@pytest.mark.parametrize(
    ("file", "change", "field"),
    [
        ("encoder/config.json", {"local_attention": 8}, "config"),
        ("julia_config.json", {"head_layers": 1}, "config"),
        ("tokenizer/tokenizer.json", {"decoder": None}, "tokenizer"),
    ],
)
def test_provenance_names_what_changed(tmp_path, file, change, field):
    folder = copied(tiny_julia(), tmp_path)
    edit_json(folder / file, **change)
    before = exact().scorer.provenance
    assert (before.prompt, before.backend, before.precision) == ("julia", "encoder", "float32")
    assert [each.field for each in before.differences(exact(folder).scorer.provenance)] == [field]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("julia_config.json", {"format_version": 2}, "format_version: Input should be 1"),
        ("julia_config.json", {"head_layers": 3}, r"lack head\.layers\.2"),
        ("encoder/config.json", {"intermediate_size": 64}, r"Wi\.weight has the shape .* Use the config"),
        ("encoder/config.json", {"hidden_activation": "silu"}, "the activation 'silu'"),
        ("encoder/config.json", {"model_type": "bert"}, "is a bert, not a ModernBERT"),
        ("tokenizer/tokenizer_config.json", {"mask_token": "[MASK]"}, "has no mask_token"),
        ("tokenizer/tokenizer.json", None, "but no tokenizer/tokenizer.json"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(tmp_path, file, change, message):
    folder = copied(tiny_julia(), tmp_path)
    edit_json(folder / file, **change) if change else (folder / file).unlink()
    with pytest.raises(DecisionError, match=message):
        load(folder)


@pytest.mark.parametrize("options", [{"prompt": "plain"}, {"backend": "mlx"}])
def test_options_for_letter_readers_are_refused(options):
    with pytest.raises(InputError, match=r"does not apply to .* a Julia encoder checkpoint"):
        exact(**options)


def test_a_hub_id_fetches_its_folders_and_nothing_else(tmp_path, monkeypatch):
    repository = copied(tiny_julia(), tmp_path)
    (repository / "model.onnx").write_text("large")
    fetched = fake_hub(monkeypatch, tmp_path / "hub", {"owner/julia": repository})
    differences = exact().scorer.provenance.differences(exact("owner/julia").scorer.provenance)
    assert [(each.field, each.after) for each in differences] == [("commit", "c" * 40)]
    assert "model.onnx" not in [name for *_, name in fetched]


def test_check_names_it(cli):
    checks = {each["name"]: each for each in json.loads(cli("check", tiny_julia(), "--json").stdout)["checks"]}
    assert checks["config"]["detail"] == "a Julia encoder of 4 layers and 2 in its head, up to 1,024 tokens"
    assert [name for name, each in checks.items() if each["status"] != "pass"] == ["trivial questions", "calibration"]
