"""The requests and the random-weight models that the speed benchmarks use."""

import json
import random
from itertools import count
from pathlib import Path

from tests.support.models import CHAT_TEMPLATE, byte_tokenizer

EXAMPLES = Path(__file__).parents[1] / "examples"
TICKETS = [json.loads(line) for line in (EXAMPLES / "tickets.jsonl").read_text(encoding="utf-8").splitlines()]
QUESTIONS = TICKETS[0]["questions"]
FIVE_QUESTIONS = {
    **QUESTIONS,
    "repeat": {"type": "noul", "instructions": "Has the customer written about this before?"},
    "urgency": {"type": "score", "instructions": "How urgent is it?", "criteria": ["low", "medium", "high"]},
}

_HYBRID = {"vocab_size": 248_320, "tie_word_embeddings": True, "max_position_embeddings": 262_144}
QWEN3_5_SIZES = {
    "small": {"vocab_size": 2048, "num_hidden_layers": 8, "hidden_size": 256, "intermediate_size": 768},
    "0.8B": {"num_hidden_layers": 24, "hidden_size": 1024, "intermediate_size": 3584},
    "4B": {"num_hidden_layers": 32, "hidden_size": 2560, "intermediate_size": 9216},
}
_HEADS = {"small": (2, 2, 16), "0.8B": (8, 2, 16), "4B": (16, 4, 32)}  # Query, key-value and linear value heads.

GEMMA_SIZES = {
    "gemma3-270M": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 18,
        "hidden_size": 640,
        "intermediate_size": 2048,
        "num_attention_heads": 4,
    },
    # The E2B's widths and its mix of layers, with 14 of its 35, and an eighth of its vocabulary.
    "gemma4-E2B-reduced": {
        "model_type": "gemma4_text",
        "num_hidden_layers": 14,
        "num_kv_shared_layers": 8,
        "layer_types": ["full_attention" if index in (5, 9, 13) else "sliding_attention" for index in range(14)],
        "hidden_size": 1536,
        "intermediate_size": 6144,
        "use_double_wide_mlp": True,
        "num_attention_heads": 8,
        "vocab_size": 32_768,
        "vocab_size_per_layer_input": 32_768,
        "final_logit_softcapping": 30.0,
    },
}


def three_questions(path=None):
    """The state and questions of a request file, or else a ticket of about 300 tokens and three questions."""
    if path:
        request = json.loads(Path(path).read_text(encoding="utf-8"))
        return request["state"], request["questions"]
    return {"plan": "family", "thread": " ".join(ticket["state"] for ticket in TICKETS[:14])}, QUESTIONS


def fresh_states(state):
    """The state again and again, with a new first value, so that no cache holds any of it."""
    for number in count():
        tag = random.Random(number).randrange(10**4)
        yield {f"{tag}": number, **state} if isinstance(state, dict) else f"{tag} {state}"


def long_state(tokenizer, tokens):
    rng = random.Random(0)
    text = " ".join(rng.choice(TICKETS)["state"] for _ in range(tokens // 8))
    return tokenizer.decode(tokenizer.encode(text, add_special_tokens=False)[:tokens])


def random_qwen3_5(size, folder, request):
    """A hybrid model of a published size."""
    heads = zip(["num_attention_heads", "num_key_value_heads", "linear_num_value_heads"], _HEADS[size], strict=True)
    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    settings = {"model_type": "qwen3_5_text", **_HYBRID, **QWEN3_5_SIZES[size], **dict(heads), "rope_parameters": rope}
    # Only that norm's scale is not stored less one.
    return _random_model(Path(folder) / f"qwen3.5-{size}", settings, request, ones=("linear_attn.norm.weight",))


def random_gemma(size, folder, request):
    settings = {"num_key_value_heads": 1, "sliding_window": 512, **GEMMA_SIZES[size]}
    ones = ("norm.weight", "layer_scalar") if settings["model_type"] == "gemma4_text" else ()
    return _random_model(Path(folder) / size, settings, request, ones)


def _random_model(folder, settings, request, ones):
    """With a tokenizer that gives ``request`` about one token a word. Tensors that end in ``ones`` lie around 1."""
    import torch
    import transformers
    from safetensors.torch import save_file

    corpus = [json.dumps(request), *(ticket["state"] for ticket in TICKETS)]
    byte_tokenizer(CHAT_TEMPLATE, corpus).save_pretrained(folder)
    if (folder / "model.safetensors").exists():
        return folder
    config = transformers.AutoConfig.for_model(**settings)
    with torch.device("meta"):
        stored = transformers.AutoModelForCausalLM.from_config(config).state_dict()
    del stored["lm_head.weight"]  # Tied.
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = {
        name: torch.randn(each.shape, device=device).mul_(0.02).add_(name.endswith(ones)).bfloat16().cpu()
        for name, each in stored.items()
    }
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder
