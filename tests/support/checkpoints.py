"""Tiny random-weight basal and Julia checkpoints, in their published folder layouts. Copy one to change its files."""

import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

from decision.core.formats.basal import Basal
from tests.support.models import byte_tokenizer, edit_json, tiny_model

JULIA_WIDTH = 128  # The least at which its head has more than one attention head.
BASAL_CALIBRATIONS = {
    1: {"temperature_per_prim": {"choice": 1.5, "noul": 2.0}, "thresholds": {"0.05": {"confidence": 0.01}}},
    2: {
        "prompt": 2,
        "temperature_per_prim": {"choice": 1.5, "noul": 2.0},
        "temperature_per_bucket": {"choice": {"2-10": 1.25, "27-255": 0.75}},
        "thresholds": {
            "0.05": {"confidence": 0.01, "per_type": {"choice": {"confidence": 0.01}, "noul": {"confidence": 1.0}}},
            "0.01": {"confidence": 0.01},
        },
        "fitted_on": {"orders": 1},
    },
}

_ROOT = tempfile.TemporaryDirectory(prefix="tiny-checkpoints-")
_BASAL_TEMPLATE = (
    "<|endoftext|>{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def copied(folder, tmp_path):
    return Path(shutil.copytree(folder, tmp_path / folder.name))


@cache
def tiny_basal(number=2):
    tokenizer = byte_tokenizer(_BASAL_TEMPLATE, corpus=Basal(2).labels)
    llama = tiny_model(vocab_size=len(tokenizer), head_dim=32, num_attention_heads=2, num_key_value_heads=1)
    folder = Path(shutil.copytree(llama, Path(tempfile.mkdtemp(dir=_ROOT.name), "basal")))
    tokenizer.save_pretrained(folder)
    edit_json(folder / "basal.json", name="tiny", **({"prompt": 2} if number == 2 else {}))
    edit_json(folder / "CALIBRATION.json", **BASAL_CALIBRATIONS[number])
    return folder


@cache
def julia_network(head_layers=2):
    """The published model's modules, under their published names."""
    import torch
    from torch import nn
    from transformers import ModernBertConfig, ModernBertModel

    torch.manual_seed(0)
    width, special = JULIA_WIDTH, {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    config = ModernBertConfig(
        vocab_size=_julia_tokenizer().get_vocab_size(),
        hidden_size=width,
        intermediate_size=96,
        num_hidden_layers=4,
        num_attention_heads=4,
        local_attention=16,
        max_position_embeddings=1024,
        **special,
    )
    network = nn.Module()
    network.encoder, network.type_emb, network.head = ModernBertModel(config), nn.Embedding(3, width), nn.Module()
    network.head.layers = nn.ModuleList(
        nn.TransformerEncoderLayer(width, width // 64, 4 * width, batch_first=True, norm_first=True)
        for _ in range(head_layers)
    )
    network.scorer = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
    network.act_head = nn.Sequential(nn.Linear(width + 4, 256), nn.GELU(), nn.Linear(256, 2))
    network.register_buffer("temperature", torch.ones(3))
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.ndim == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
            else:
                parameter.normal_(0, 1.3 * parameter.shape[-1] ** -0.5)
    return network.eval()


@cache
def tiny_julia(head_layers=2):
    from safetensors.torch import save_file

    network, folder = julia_network(head_layers), Path(tempfile.mkdtemp(dir=_ROOT.name), "julia")
    network.encoder.config.save_pretrained(folder / "encoder")
    (folder / "tokenizer").mkdir()
    _julia_tokenizer().save(str(folder / "tokenizer/tokenizer.json"))
    roles = {"cls_token": "<bos>", "sep_token": "<eos>", "mask_token": "<mask>", "pad_token": "<pad>"}
    (folder / "tokenizer/tokenizer_config.json").write_text(json.dumps(roles))
    edit_json(folder / "julia_config.json", format_version=1, head_layers=head_layers, n_act=2, dropout=0.1)
    save_file(network.state_dict(), folder / "model.safetensors", metadata={"format": "pt"})
    return folder


@cache
def _julia_tokenizer():
    """As mmBERT's, it gives a piece a leading space, and would wrap a text in start and end tokens of its own."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    special, alphabet = ["<pad>", "<eos>", "<bos>", "<mask>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(["choice score noul question: true false the card was charged twice"], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<bos> $A <eos>", special_tokens=[("<bos>", 2), ("<eos>", 1)]
    )
    return tokenizer
