"""Tiny random-weight laya, decider, d3 and kev checkpoints in their published layouts, and requests that try them."""

import json
import shutil
import tempfile
from functools import cache
from itertools import product
from pathlib import Path
from string import ascii_uppercase

from tests.support.checkpoints import tiny_julia
from tests.support.models import CHAT_TEMPLATE, edit_json, tiny_model

# As in Qwen's vocabulary, some pairs are no token, so the codes have gaps.
CODES = [*ascii_uppercase, *(a + b for a, b in product("ABCDEFGHIJ", ascii_uppercase) if b != "Q")][:255]
KEV_MARKERS = ["<|fim_prefix|>", "<|fim_middle|>", "<|box_start|>", "<|box_end|>", "<|fim_suffix|>"]
STATES = [
    " My card was charged twice.\n",
    {"rows": list(range(9)), "näme": {"ok": True, "tags": [" a", {"b": None}]}},
    "",
]
QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": " Which team? ",
        "criteria": {"billing": "Charges. ", "tech": "", "legal": {"about": "law"}, "None": None},
    },
    "plain": {"type": "noul", "instructions": {"is": "urgent"}},
    "sided": {"type": "noul", "instructions": "Angry?", "criteria": {"true": "shouts", "false": ""}},
    "level": {"type": "score", "instructions": "How bad?", "criteria": ["0: fine", "poor.", ["awful"]]},
    "wide": {"type": "choice", "instructions": "Which?", "criteria": {f"o{n}.": None for n in range(45)}},
}

_ROOT = tempfile.TemporaryDirectory(prefix="tiny-families-")
_QWEN_WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_IMAGE_TOKENS = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>"]


def as_json(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def largest_gap(decider, expected, states=STATES, questions=QUESTIONS):
    """Between the decider's probabilities and ``expected(state, question)``, which maps option ids to theirs."""
    gaps = []
    for state, response in zip(states, decider.decide_batch([(state, questions) for state in states]), strict=True):
        for name, question in questions.items():
            ours, theirs = response.answers[name].probabilities, expected(state, question)
            assert ours.keys() == theirs.keys()
            gaps += [abs(ours[key] - theirs[key]) for key in ours]
    return max(gaps)


def by_option(answer):
    """From a /v1/systemone answer."""
    return answer.get("probabilities") or {"yes": answer["noul"], "no": 1 - answer["noul"]}


def option_ids(question):
    """With a noul's in the order that these families show them."""
    if question["type"] == "score":
        return [str(level) for level in range(len(question["criteria"]))]
    return ["no", "yes"] if question["type"] == "noul" else list(question["criteria"])


def softmax(question, logits, temperature=1.0):
    return dict(zip(option_ids(question), (logits / temperature).softmax(-1).tolist(), strict=True))


@cache
def coded_tokenizer():
    """It splits words as Qwen's does, so a text in pieces has other tokens than the same text whole."""
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_QWEN_WORDS), "isolated"), as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    special, alphabet = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], pre_tokenizers.ByteLevel.alphabet()
    words = ["(A", "(B", ".\n", ":\n", "\n\n\n", " \n", " (", "Answer Question Options Context State system user the"]
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*CODES, *words], trainer)
    tokenizer.add_tokens(["<think>", "</think>", *KEV_MARKERS])  # Qwen marks only some of its own as special.
    tokenizer.add_special_tokens(_IMAGE_TOKENS)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=CHAT_TEMPLATE
    )


@cache
def coded_model(family="qwen3_5_text", **settings):
    if family.startswith("qwen3_5"):  # Attention in the last layer alone would be the same in one direction as in two.
        settings["layer_types"] = ["linear_attention", "full_attention"] * 2
    folder = _copy(tiny_model(family, vocab_size=len(coded_tokenizer()), **settings), "base")
    coded_tokenizer().save_pretrained(folder)
    if family == "qwen3_5":
        ids = coded_tokenizer().convert_tokens_to_ids(_IMAGE_TOKENS)
        edit_json(
            folder / "config.json", image_token_id=ids[0], vision_start_token_id=ids[1], vision_end_token_id=ids[2]
        )
    return folder


def tiny_laya(**settings):
    """This and the next three give a new folder on each call, with ``settings`` in the family's own file."""
    folder = _copy(tiny_julia(), "model")
    (folder / "julia_config.json").unlink()
    edit_json(folder / "tokenizer/tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    own = {"encoder": "tiny", "head_layers": 2, "act_costs": {"act": 1}, "max_len": 1024, "head_max_len": 512}
    edit_json(folder / "rl_agent_config.json", **own | settings)
    return folder


def tiny_decider(base=None, **settings):
    folder = _copy(base or coded_model(), "model")
    edit_json(folder / "decider_config.json", **settings)
    return folder


def tiny_d3(**settings):
    folder = _copy(_d3(), "model")
    edit_json(folder / "decision_config.json", **settings)
    return folder


def tiny_kev(*, adapter=False, **settings):
    import torch

    folder, generator = _copy(_kev(adapter), "model"), torch.Generator().manual_seed(0)
    shapes = {"q.weight": (24, 64), "q.bias": (24,), "k.weight": (24, 64), "k.bias": (24,)}
    head = {name: 0.2 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    own = {"base": str(coded_model("qwen3_5")), "head": head, "head_dim": 24, "temperature": 2.35}
    torch.save(own | ({} if adapter else {"weights": "full"}) | settings, folder / "head.pt")
    return folder


def _copy(source, name):
    return Path(shutil.copytree(source, Path(tempfile.mkdtemp(dir=_ROOT.name), name)))


def _backbone():
    from transformers import AutoModelForImageTextToText

    return AutoModelForImageTextToText.from_pretrained(coded_model("qwen3_5")).model


@cache
def _d3():
    import torch
    from safetensors.torch import save_file

    folder = _copy(coded_model("qwen3_5"), "d3")
    backbone = _backbone()
    edit_json(folder / "config.json", architectures=["Qwen3_5Model"])
    save_file(backbone.state_dict(), folder / "model.safetensors", metadata={"format": "pt"})
    readout = 0.2 * torch.randn(255, 64, generator=torch.Generator().manual_seed(0))
    save_file({"weight": readout}, folder / "readout.safetensors")
    own = {
        "format_version": 1,
        "format_id": "d3-code-readout-v1",
        "prompt": "d3",
        "pooling": "last",
        "temperature": 1.3,
    }
    edit_json(
        folder / "decision_config.json", **own, codes=CODES, token_ids=coded_tokenizer().convert_tokens_to_ids(CODES)
    )
    return folder


@cache
def _kev(adapter):
    import torch

    folder, network = Path(tempfile.mkdtemp(dir=_ROOT.name)), _backbone().language_model
    if adapter:
        from peft import LoraConfig, get_peft_model

        torch.manual_seed(0)
        settings = LoraConfig(r=4, lora_alpha=12, target_modules="all-linear", init_lora_weights=False)
        network = get_peft_model(network, settings)
    network.save_pretrained(folder)
    coded_tokenizer().save_pretrained(folder)
    return folder
