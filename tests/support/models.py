"""Tiny random-weight models of the real architectures, in their real folder layouts."""

import json
import shutil
import string
import tempfile
from copy import deepcopy
from functools import cache
from pathlib import Path

from tests.support.architectures import GEMMA4_MARKUP, TEXT_SETTINGS, TOWERS, gemma4_processor

CAUSAL_FAMILIES = ("llama", "qwen2", "qwen3", "qwen3_5_text", "qwen3_5")
_QWEN_MARKUP = ("<|image_pad|>", "<|vision_start|>", "<|vision_end|>")
_IMAGE_TOKENS = {
    "qwen3_5": _QWEN_MARKUP,
    "qwen3_5_moe": _QWEN_MARKUP,
    "idefics3": ("<image>", "<fake_token_around_image>", "<global-img>"),
}
VISION_FAMILIES = tuple(_IMAGE_TOKENS)
GEMMA4_FAMILIES = ("gemma4", "gemma4_unified")  # They read images and audio.
SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# ChatML that thinks unless told not to, as Qwen's does.
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and not enable_thinking %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)
_CORPUS = [
    "Apply the criterion to the evidence. Choose exactly one listed option. Answer with its letter only.",
    "Evidence: Question: Options: Answer: system user assistant yes no Which team should take this ticket?",
    " ".join(["", *string.ascii_uppercase]),
]
# Stored numbers that are not parameters, and start out changing nothing.
_BUFFERS = {"layer_scalar": (0.6, 1.2), "std_bias": (-1, 1), "std_scale": (0.5, 2)}
_BUFFERS |= {"input_min": (-3, -2), "input_max": (2, 3), "output_min": (-3, -2), "output_max": (2, 3)}
_ROOT = tempfile.TemporaryDirectory(prefix="tiny-models-")


def tiny_model(family="llama", *, seed=0, **settings):
    """The folder of a model, built once and shared between tests: use ``copy_model`` to change its files.

    ``family`` is one of CAUSAL_FAMILIES, "qwen3_5_moe", "qwen3_5_moe_text", "idefics3", a key of TEXT_SETTINGS,
    "t5" or "gpt2" (which only
    the reference runs). ``settings`` go to its config. Those in VISION_FAMILIES read images.
    """
    return _build(family, seed, json.dumps(settings, sort_keys=True))


def copy_model(target, family="llama", **settings):
    return Path(shutil.copytree(tiny_model(family, **settings), target))


def edit_json(path, **changes):
    path.write_text(json.dumps({**(json.loads(path.read_text()) if path.exists() else {}), **changes}))


@cache
def _build(family, seed, settings):
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = unigram_tokenizer() if family == "t5" else byte_tokenizer(None if family == "gpt2" else CHAT_TEMPLATE)
    tokenizer.add_tokens(
        list(GEMMA4_MARKUP if family in GEMMA4_FAMILIES else _IMAGE_TOKENS.get(family, ())), special_tokens=True
    )
    torch.manual_seed(seed)
    model = _model(family, len(tokenizer), json.loads(settings))
    if family != "t5":  # T5's own initialisation is already large.
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                _randomise(name, parameter)
            for name, buffer in model.named_buffers():
                if bounds := _BUFFERS.get(name.rpartition(".")[2]):
                    buffer.uniform_(*bounds)
    folder = Path(tempfile.mkdtemp(prefix=f"{family}-", dir=_ROOT.name))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if family in VISION_FAMILIES:
        edit_json(folder / "preprocessor_config.json", image_mean=[0.5] * 3, image_std=[0.5] * 3, **_pixels(family))
    if family in GEMMA4_FAMILIES:
        edit_json(folder / "processor_config.json", **gemma4_processor(family))
    return folder


def _pixels(family):
    if family == "idefics3":
        sizes = {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 64}}
        return {"image_processor_type": "Idefics3ImageProcessor", **sizes}
    sizes = {"size": {"shortest_edge": 65536, "longest_edge": 16777216}, "patch_size": 16, "merge_size": 2}
    return {"image_processor_type": "Qwen2VLImageProcessorFast", "temporal_patch_size": 2, **sizes}


def _randomise(name, parameter):
    """Weights large enough that every token and state moves the answer, and memories long enough to reach it."""
    if name.endswith("A_log"):
        parameter.uniform_(-6, -1)
    elif parameter.ndim == 1:
        parameter.add_(parameter.new_empty(parameter.shape).normal_(0, 0.2))
    else:
        parameter.normal_(0, 1.3 * (parameter[0].numel() if parameter.ndim > 3 else parameter.shape[-1]) ** -0.5)


def _model(family, vocabulary, settings):
    import transformers as hf

    if family == "t5":
        sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
        config = hf.T5Config(vocab_size=vocabulary, **{**sizes, "feed_forward_proj": "gated-gelu", **settings})
        return hf.T5ForConditionalGeneration(config)
    if family == "gpt2":
        sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "bos_token_id": 0, "eos_token_id": 0}
        return hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=vocabulary, **{**sizes, **settings}))
    sizes = {
        "vocab_size": vocabulary,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 8192,
    }
    if family.startswith("qwen3_5"):
        sizes |= {
            "num_hidden_layers": 4,
            "head_dim": 32,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
            "linear_key_head_dim": 32,
            "linear_value_head_dim": 16,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]},
        }
    if "moe" in family:
        del sizes["intermediate_size"]
        sizes |= {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
        sizes |= {"shared_expert_intermediate_size": 48}
    sizes |= deepcopy(TEXT_SETTINGS.get(family, {}))
    if family in TOWERS:
        ids = {"image_token_id": vocabulary - 5, "audio_token_id": vocabulary - 2} if family in GEMMA4_FAMILIES else {}
        config = hf.AutoConfig.for_model(family, text_config={**sizes, **settings}, **deepcopy(TOWERS[family]), **ids)
        return hf.AutoModelForImageTextToText.from_config(config)
    if family not in VISION_FAMILIES:
        return hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(family, **{**sizes, **settings}))
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
    more = {"image_token_id": vocabulary - 3}
    if family == "idefics3":
        vision = {"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
        vision |= {"image_size": 64, "patch_size": 8}
        sizes, more = {**sizes, "model_type": "llama"}, {**more, "scale_factor": 2, "pad_token_id": 0}
    tied = settings.get("tie_word_embeddings", False)
    config = hf.AutoConfig.for_model(
        family, text_config={**sizes, **settings}, vision_config=vision, tie_word_embeddings=tied, **more
    )
    return hf.AutoModelForImageTextToText.from_config(config)


def byte_tokenizer(chat_template=CHAT_TEMPLATE, corpus=()):
    """Byte-level BPE, as Llama 3, Qwen and GPT-2 have. It tells "B" from " B"."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*_CORPUS, *corpus], trainer)
    tokenizer.add_tokens(["<think>", "</think>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=chat_template
    )


def unigram_tokenizer():
    """As T5's: ASCII without braces, control tokens inside the vocabulary, and no single token for " X"."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    characters = [c for c in string.printable if not c.isspace() and c not in "{}"]
    words = sorted({f"▁{word}" for line in _CORPUS for word in line.split()} - {"▁X"})
    pieces = [(p, 0.0) for p in ("<pad>", "</s>", "<unk>")] + [(p, -5.0) for p in ("▁", *characters, *words)]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=2))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>")
