"""Tiny random-weight small encoders, in their published folder layouts. Copy one to change its files."""

import json
import string
import tempfile
from functools import cache
from pathlib import Path

WIDTH, WINDOW = 32, 24
WORDS = ["the", "card", "was", "charged", "twice", "refund", "billing", "delivery", "late", "parcel", "query"]
NLI_LABELS = ("entailment", "neutral", "contradiction")

_ROOT = tempfile.TemporaryDirectory(prefix="tiny-encoders-")
_SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]  # The padding is 1, as in RoBERTa and MPNet.
_CHARACTERS = string.ascii_lowercase + string.digits
_VOCABULARY = [*_SPECIAL, *WORDS, *_CHARACTERS, *string.punctuation, *(f"##{each}" for each in _CHARACTERS)]
_SIZES = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
_OWN_SETTINGS = {
    "distilbert": {"dim": WIDTH, "n_layers": 2, "n_heads": 4, "hidden_dim": 64},
    "roberta": {**_SIZES, "type_vocab_size": 1},
    "xlm-roberta": {**_SIZES, "type_vocab_size": 1},
    "camembert": {**_SIZES, "type_vocab_size": 1},
    "modernbert": {**_SIZES, "local_attention": 8, "bos_token_id": 0, "eos_token_id": 2}
    | {"cls_token_id": 0, "sep_token_id": 2},
}


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


def _saved(loader, architecture, **settings):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    folder = Path(tempfile.mkdtemp(dir=_ROOT.name), architecture)
    sizes = _OWN_SETTINGS.get(architecture, _SIZES) | {"vocab_size": len(_VOCABULARY), "max_position_embeddings": 66}
    config = transformers.AutoConfig.for_model(architecture, pad_token_id=1, **sizes, **settings)
    torch.manual_seed(0)
    model = getattr(transformers, loader).from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():  # Or every text would get nearly the same vector, and no bias count.
            parameter.add_(0.15 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordPiece({piece: id_ for id_, piece in enumerate(_VOCABULARY)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(_SPECIAL)
    ends = ("[SEP]", 2), ("[CLS]", 0)
    typed = architecture in ("bert", "electra")
    tokenizer.post_processor = processors.BertProcessing(*ends) if typed else processors.RobertaProcessing(*ends)
    tokenizer.save(str(folder / "tokenizer.json"))
    named = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]", "model_max_length": 64}
    inputs = ["input_ids", "attention_mask", *["token_type_ids"] * typed]
    write_json(folder / "tokenizer_config.json", {**named, "model_input_names": inputs})
    return folder


@cache
def tiny_plain_encoder(architecture="bert"):
    return _saved("AutoModelForMaskedLM", architecture)


@cache
def tiny_classifier(labels=("NEGATIVE", "POSITIVE"), architecture="bert", problem_type=None):
    """One label makes a cross-encoder, and ``NLI_LABELS`` an NLI model."""
    ids = {label: index for index, label in enumerate(labels)}
    named = {"id2label": dict(enumerate(labels)), "label2id": ids, "problem_type": problem_type}
    return _saved("AutoModelForSequenceClassification", architecture, **named)


@cache
def tiny_embedder(architecture="bert", pooling="mean", *, dense=False, normalize=True, prompt=None, pools_prompt=True):
    """Its window holds ``WINDOW`` tokens."""
    import torch
    from safetensors.torch import save_file

    folder = _saved("AutoModel", architecture)
    kinds = ["Transformer", "Pooling", *["Dense"] * dense, *["Normalize"] * normalize]
    modules = [
        {
            "idx": at,
            "name": str(at),
            "path": f"{at}_{kind}" if at else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for at, kind in enumerate(kinds)
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": WINDOW, "do_lower_case": False})
    pooled = {"embedding_dimension": WIDTH, "pooling_mode": pooling, "include_prompt": pools_prompt}
    write_json(folder / "1_Pooling/config.json", pooled)
    if dense:
        inputs = WIDTH * (1 if isinstance(pooling, str) else len(pooling))
        write_json(folder / "2_Dense/config.json", {"in_features": inputs, "out_features": 16})
        tensors = {"linear.weight": 0.2 * torch.randn(16, inputs), "linear.bias": 0.2 * torch.randn(16)}
        save_file(tensors, folder / "2_Dense/model.safetensors")
    if prompt:
        prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query"}
        write_json(folder / "config_sentence_transformers.json", prompts)
    return folder
