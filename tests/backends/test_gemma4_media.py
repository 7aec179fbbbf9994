"""Gemma 4's images and audio, against transformers."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers
from transformers.models.gemma4.image_processing_pil_gemma4 import Gemma4ImageProcessorPil

from decision import InputError, load
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.fast.visibility import Reach
from decision.core.formats.startlux import SYSTEM
from decision.core.requests import make_request, parse_request
from tests.backends.test_fast_path import AS_ON_A_GPU, CRAMPED, TOLERANCE
from tests.backends.test_images import QUESTIONS, TALL, WIDE
from tests.support.architectures import GEMMA4_26B
from tests.support.mixes import largest_gap
from tests.support.models import copy_model, edit_json, tiny_model
from tests.support.pictures import encoded, noise
from tests.support.sounds import recorded, tune, wire

pytestmark = pytest.mark.native_bf16(False)

MODELS = {"E2B": ("gemma4", {}), "26B": ("gemma4", GEMMA4_26B), "12B": ("gemma4_unified", {})}
ASKED = "\n\nQuestion: What is it?\nOptions:\nA) parcel\nB) letter\nC) pallet"


def folder_of(size):
    return tiny_model(MODELS[size][0], **MODELS[size][1])


def joined_patches(inputs):
    """Each 3 by 3 of the small patches as one, which is what the unified model's own processor gives."""
    patches, places = torch.zeros(len(inputs["pixel_values"]), 70, 12 * 12 * 3), []
    for out, small, at in zip(patches, inputs["pixel_values"], inputs["image_position_ids"], strict=True):
        columns, rows = ((at.amax(0) + 1) // 3).tolist()
        grid = small[: 9 * rows * columns].view(rows, 3, columns, 3, 4, 4, 3)
        out[: rows * columns] = grid.permute(0, 2, 1, 4, 3, 5, 6).reshape(rows * columns, -1)
        places.append([[n % columns, n // columns] if n < rows * columns else [-1, -1] for n in range(70)])
    return {"pixel_values": patches, "image_position_ids": torch.tensor(places)}


def plain_transformers(size, evidence, pictures, clips=()):
    """The first question's logits and its length, with the tokens, pixels and masks made by transformers' parts."""
    folder = folder_of(size)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Evidence:\n{evidence}{ASKED}"}]
    text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    inputs = dict(Gemma4ImageProcessorPil(patch_size=4, max_soft_tokens=70)(pictures, return_tensors="pt"))
    for count in inputs.pop("num_soft_tokens_per_image"):
        text = text.replace("<image>", f"<|image>{'<|image|>' * int(count)}<image|>", 1)
    inputs = joined_patches(inputs) if size == "12B" else inputs
    if clips:
        heard = transformers.AutoFeatureExtractor.from_pretrained(folder)(list(clips), return_tensors="pt")
        for mask in heard["input_features_mask"]:
            count = int(mask[:: 1 if size == "12B" else 4].sum())
            text = text.replace("<audio>", f"<|audio>{'<|audio|>' * count}<audio|>", 1)
        inputs |= heard
    ids = torch.tensor([tokenizer.encode(text, add_special_tokens=False)])
    with torch.no_grad():
        logits = model(input_ids=ids, mm_token_type_ids=(ids == model.config.image_token_id).int(), **inputs).logits
    return logits[0, -1, tokenizer.convert_tokens_to_ids(list("ABC"))].log_softmax(0).numpy(), ids.shape[1]


@cache
def expected_for_two(size):
    return plain_transformers(size, "Before: <image> After: <image> Late.", [WIDE, TALL])


@pytest.mark.parametrize("size", MODELS)
def test_images_give_the_logits_of_transformers(size, monkeypatch):
    """Each image is longer than the window, and than a cramped pass."""
    request = make_request("Before: <image> After: <image> Late.", QUESTIONS, [WIDE, TALL])
    logits, tokens = expected_for_two(size)
    for backend, tuning in [("fast", Tuning()), ("fast", CRAMPED), ("fast", AS_ON_A_GPU), ("reference", None)]:
        monkeypatch.setattr(Tuning, "of", lambda *_, tuning=tuning, **__: tuning)
        scorer = load(folder_of(size), backend=backend, prompt="startlux").scorer
        for _ in range(2):
            scored, _ = scorer.score([request, make_request("Before: text alone", QUESTIONS)])
            assert scored.scores["kind"].logits == pytest.approx(logits, abs=TOLERANCE)
    assert scorer.prompt_tokens(request)[0] == tokens


@pytest.mark.parametrize(("size", "wrong"), [("26B", "behind"), ("26B", "all"), ("12B", "ahead")])
def test_the_comparison_would_notice_an_image_that_sees_more_or_less_of_itself(size, wrong, monkeypatch):
    bounds = Reach.bounds
    monkeypatch.setattr(Reach, "bounds", lambda r, *rest: bounds(Reach(r.window, wrong, r.images), *rest))
    request = make_request("Before: <image> After: <image> Late.", QUESTIONS, [WIDE, TALL])
    (scored,) = load(folder_of(size), prompt="startlux").scorer.score([request])
    assert np.abs(scored.scores["kind"].logits - expected_for_two(size)[0]).max() > 10 * TOLERANCE


@pytest.mark.parametrize("size", ["E2B", "12B"])
def test_images_of_one_size_never_share_and_each_meets_the_tower_once(size):
    requests = [("Late.", QUESTIONS, noise(seed)) for seed in (1, 2, 1)] + [("Late.", QUESTIONS)]
    expected = load(folder_of(size), backend="reference").decide_batch(requests)
    assert largest_gap(expected[:1], expected[1:2]) > 10 * TOLERANCE
    decider = load(folder_of(size))
    for responses in (decider.decide_batch(requests), [decider.decide_batch([each])[0] for each in requests]):
        assert largest_gap(responses, expected) < TOLERANCE
    assert decider.scorer.backend.engine.tower.runs == 2


@pytest.mark.parametrize("size", ["E2B", "12B"])
def test_clips_around_an_image_give_the_logits_of_transformers(size, monkeypatch):
    clips = [tune(1, 1.013), tune(2, 0.3)]
    media = [wire("audio", recorded(clips[0])), wire("image", encoded(WIDE)), wire("audio", recorded(clips[1]))]
    request = parse_request({"state": "Late.", "questions": QUESTIONS, "media": media})
    evidence = "Audio 1: <audio>\nImage 1: <image>\nAudio 2: <audio>\n\nLate."
    logits, tokens = plain_transformers(size, evidence, [WIDE], clips)
    for backend, tuning in [("reference", None), ("fast", CRAMPED), ("fast", Tuning())]:
        monkeypatch.setattr(Tuning, "of", lambda *_, tuning=tuning, **__: tuning)
        scorer = load(folder_of(size), backend=backend, prompt="startlux").scorer
        for _ in range(2):
            assert scorer.score([request])[0].scores["kind"].logits == pytest.approx(logits, abs=TOLERANCE)
    assert (scorer.prompt_tokens(request)[0], scorer.backend.engine.tower.runs) == (tokens, 3)


@pytest.mark.parametrize("size", ["E2B", "12B"])
def test_clips_of_one_length_never_share_and_any_length_gets_its_towers_tokens(size):
    clips = [
        tune(1),
        tune(2),
        *(tune(3, samples / 16_000) for samples in (640, 641, 800, 801, 1440, 1441)),
        tune(4, 30),
    ]
    requests = [("Late.", QUESTIONS, None, recorded(clip)) for clip in clips]
    expected = load(folder_of(size), backend="reference").decide_batch(requests)
    assert largest_gap(expected[:1], expected[1:2]) > 10 * TOLERANCE
    decider = load(folder_of(size))
    assert largest_gap(decider.decide_batch(requests), expected) < TOLERANCE
    assert list(decider.scorer.backend.engine.tower.networks) == ["audio"]


@pytest.mark.parametrize("size", ["E2B", "12B"])
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_both_towers_run_in_lower_precisions(size, precision):
    request = [("Late.", QUESTIONS, WIDE, recorded(tune()))]
    exact, rounded = (load(folder_of(size), precision=each).decide_batch(request) for each in ("float32", precision))
    assert 0 < largest_gap(exact, rounded) < 0.1


@pytest.mark.parametrize(
    ("state", "shown"), [("Late.", "State:{0}{0}Late.\n\nQuestion: "), ("", "State:{0}{0}Question: ")]
)
def test_basals_prompts_have_no_caption_and_no_line_feed_beside_a_clip(state, shown):
    scorer = load(folder_of("E2B"), prompt="basal-1").scorer
    request = make_request(state, {"q": {"type": "noul"}}, audio=[recorded(tune(1)), recorded(tune(2))])
    ((_, prompts),) = scorer._start(request).waiting.values()
    assert shown.format("<|audio><|audio|><audio|>") in scorer.backend.tokenizer.text(prompts[0])
    assert scorer.score_or_refuse([request])[0].input_tokens > 26


def test_a_model_without_ears_refuses_only_the_request_with_a_clip(tmp_path):
    edit_json(copy_model(tmp_path / "deaf", "gemma4") / "config.json", audio_config=None)
    for folder in (tmp_path / "deaf", tiny_model("qwen3_5"), tiny_model()):
        requests = [("a", QUESTIONS, None, recorded(tune())), ("b", QUESTIONS)]
        refused, answered = load(folder).decide_batch(requests, return_errors=True)
        assert isinstance(refused, InputError)
        assert "does not hear audio" in str(refused)
        assert answered.answers.keys() == QUESTIONS.keys()
