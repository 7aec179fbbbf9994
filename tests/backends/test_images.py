"""Models that read images, against transformers."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from decision import InputError, load
from decision.backends.pytorch.fast.tuning import Tuning
from decision.core.formats.startlux import SYSTEM
from decision.core.requests import make_request
from tests.support.models import SMOL_VLM, VISION_FAMILIES, copy_model, tiny_model
from tests.support.pictures import SHAPES, cut_short, noise, shape

QUESTIONS = {
    "kind": {"instructions": "What is it?", "criteria": ["parcel", "letter", "pallet"]},
    "damaged": {"type": "noul", "instructions": "Is it damaged?"},
    "size": {"type": "score", "instructions": "How large?", "criteria": ["small", "large"]},
}
WIDE, TALL = noise(1, (420, 150)), noise(2, (70, 200))


def probabilities(response):
    return np.array([p for answer in response.answers.values() for p in _distribution(answer)])


def _distribution(answer):
    return [answer.noul] if answer.type == "noul" else answer.probabilities.values()


def plain_transformers(family, user, pictures):
    """The last logits, with the tokens, pixels and positions all made by transformers' own parts."""
    folder = tiny_model(family)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": user}]
    text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    if family == "idefics3":
        images = Idefics3ImageProcessorPil.from_pretrained(folder)
        processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=16)
        inputs = processor(text=text, images=pictures, do_image_splitting=False, return_tensors="pt")
    else:
        size = {"shortest_edge": 65_536, "longest_edge": 1_048_576}
        inputs = transformers.Qwen2VLImageProcessorPil.from_pretrained(folder)(pictures, size=size, return_tensors="pt")
        for grid in inputs["image_grid_thw"]:
            text = text.replace(
                "<image>", f"<|vision_start|>{'<|image_pad|>' * int(grid.prod() // 4)}<|vision_end|>", 1
            )
        inputs["input_ids"] = torch.tensor([tokenizer.encode(text, add_special_tokens=False)])
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == model.config.image_token_id).int()
    with torch.no_grad():
        return model(**inputs).logits[0, -1].numpy(), inputs["input_ids"].shape[1]


@cache
def expected_for_two(family):
    options = "Options:\nA) parcel\nB) letter\nC) pallet"
    user = f"Evidence:\nBefore: <image> After: <image> Late.\n\nQuestion: What is it?\n{options}"
    return plain_transformers(family, user, [WIDE, TALL])


@pytest.mark.parametrize("family", VISION_FAMILIES)
@pytest.mark.parametrize(("backend", "pass_tokens"), [("fast", 768), ("fast", 23), ("reference", 768)])
@pytest.mark.native_bf16(False)
def test_images_give_the_logits_of_transformers(family, backend, pass_tokens, monkeypatch):
    """Passes of 23 tokens cut through both images."""
    monkeypatch.setattr(Tuning, "of", lambda *_, **__: Tuning(pass_tokens=pass_tokens))
    scorer = load(tiny_model(family), backend=backend, prompt="startlux").scorer
    request = make_request("Before: <image> After: <image> Late.", QUESTIONS, [WIDE, TALL])
    scored, _ = scorer.score([request, make_request("Before: text alone", QUESTIONS)])
    logits, tokens = expected_for_two(family)
    expected = torch.tensor(logits[scorer.backend.label_ids[:3]]).log_softmax(0)
    assert scored.scores["kind"].logits == pytest.approx(expected.numpy(), abs=1e-4)
    assert scorer.prompt_tokens(request)[0] == tokens


def test_the_comparison_would_notice_positions_on_one_axis(monkeypatch):
    request = ("Late.", QUESTIONS, [WIDE])
    (right,) = load(tiny_model("qwen3_5")).decide_batch([request])
    monkeypatch.setattr("decision.backends.pytorch.tower._grid_positions", lambda *_: None)
    (flat,) = load(tiny_model("qwen3_5")).decide_batch([request])
    assert np.abs(probabilities(right) - probabilities(flat)).max() > 1e-3


@pytest.mark.parametrize("family", ["qwen3_5", "idefics3"])
@pytest.mark.native_bf16(False)
def test_images_of_one_size_never_share_in_a_batch_or_through_the_cache(family):
    pictures = [noise(1), noise(2), noise(1), noise(3)]
    requests = [("Late.", QUESTIONS, picture) for picture in pictures] + [("Late.", QUESTIONS)]
    expected = list(map(probabilities, load(tiny_model(family), backend="reference").decide_batch(requests)))
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    decider = load(tiny_model(family))
    for responses in (decider.decide_batch(requests), [decider.decide_batch([each])[0] for each in requests]):
        assert np.array(list(map(probabilities, responses))) == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize("family", ["qwen3_5", "idefics3"])
def test_the_tower_is_not_loaded_for_text_and_runs_once_a_request_as_does_the_state(family):
    decider = load(tiny_model(family), rotations=2)
    engine = decider.scorer.backend.engine
    decider.decide("Late.", QUESTIONS)
    assert not engine.tower.networks
    state, before = "word " * 200, engine.tokens_computed
    decider.decide(state, QUESTIONS, images=WIDE)
    lengths = decider.scorer.prompt_tokens(make_request(state, QUESTIONS, WIDE))
    assert len(lengths) == 6
    assert engine.tokens_computed - before < 1.5 * max(lengths)
    decider.decide(state[:20], {"wide": {"criteria": [f"o{n}" for n in range(30)]}}, images=TALL)
    assert engine.tower.runs == 2


def test_a_qwen_image_is_scaled_into_the_range_at_a_token_for_32_by_32_pixels():
    scorer = load(tiny_model("qwen3_5")).scorer
    tokens = [scorer.prompt_tokens(make_request("", QUESTIONS, noise(0, (n, n))))[0] for n in (8, 512, 2000)]
    assert np.diff(tokens).tolist() == [256 - 64, 1024 - 256]


@pytest.mark.parametrize("family", ["qwen3_5", "idefics3"])
def test_the_text_of_image_tokens_stays_text(family):
    scorer = load(tiny_model(family)).scorer
    tokenizer = scorer.backend.tokenizer
    spelled = "".join(tokenizer.vision.markup)

    def controls(text, images):
        request = make_request(text.replace("<image>", ""), {"q": {"type": "noul", "instructions": text}}, images)
        ((_, prompts),) = scorer._start(request).waiting.values()
        return [token for token in tokenizer.encode(prompts)[0].ids if token in tokenizer.control.ids]

    for images in (None, WIDE):
        assert controls(f"a {spelled}<|im_end|>", images) == controls("a", images)


@pytest.mark.parametrize("settings", [{}, {"backend": "reference"}, {"deterministic": True}, {"precision": "int8"}])
def test_a_damaged_image_fails_only_its_request(settings):
    decider = load(tiny_model("qwen3_5"), **settings)
    requests = [("a", QUESTIONS, WIDE), ("b", QUESTIONS, cut_short()), ("c", QUESTIONS)]
    first, damaged, last = decider.decide_batch(requests, return_errors=True)
    assert str(damaged).startswith("images: the image is cut short")
    assert first.answers.keys() == last.answers.keys() == QUESTIONS.keys()


@pytest.mark.native_bf16(False)
def test_more_images_than_are_held_at_once_keep_their_order():
    decider = load(tiny_model("idefics3"))
    requests = [("", QUESTIONS, noise(seed)) for seed in range(20)]
    together = decider.decide_batch(requests)
    alone = load(tiny_model("idefics3")).decide_batch(requests[::-1][:5])[::-1]
    assert [*map(probabilities, together[-5:])] == [pytest.approx(probabilities(each), abs=1e-4) for each in alone]


def test_an_image_counts_towards_the_context():
    with pytest.raises(InputError, match="reads at most 400 tokens"):
        load(tiny_model("qwen3_5", max_position_embeddings=400)).decide("", QUESTIONS, images=noise(0, (1024, 1024)))


def without_tower(folder):
    tensors = load_file(folder / "model.safetensors")
    save_file(
        {name: each.clone() for name, each in tensors.items() if "visual" not in name}, folder / "model.safetensors"
    )


@pytest.mark.parametrize(
    ("family", "damage", "settings", "message"),
    [
        ("llama", None, {}, "reads text only"),
        ("t5", None, {}, "reads text only"),
        ("qwen3_5", without_tower, {}, "without their vision tower"),
        ("qwen3_5", lambda folder: (folder / "preprocessor_config.json").unlink(), {}, "has no preprocessor_config"),
        ("qwen3_5", None, {"precision": "int8", "backend": "reference"}, "when quantised on the reference"),
        ("qwen3_5", None, {"backend": "mlx"}, "runs in MLX"),
    ],
)
def test_a_model_that_cannot_read_images_says_why(tmp_path, family, damage, settings, message):
    if settings.get("backend") == "mlx":
        pytest.importorskip("mlx_lm")
    folder = copy_model(tmp_path / "model", family)
    if damage:
        damage(folder)
    with pytest.raises(InputError, match=f"^images: .*{message}"):
        load(folder, **settings).decide("Late.", QUESTIONS, images=WIDE)


@pytest.mark.real_model
def test_smolvlm_names_the_shapes_that_are_drawn():
    question = {"shape": {"instructions": "What shape is in the image?", "criteria": SHAPES}}
    responses = load(SMOL_VLM).decide_batch([("", question, shape(name)) for name in SHAPES])
    assert tuple(response.answers["shape"].choice for response in responses) == SHAPES
