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
    """A hybrid model of a published size, with a tokenizer that gives ``request`` about one token a word."""
    import torch
    import transformers
    from safetensors.torch import save_file

    folder = Path(folder) / f"qwen3.5-{size}"
    byte_tokenizer(CHAT_TEMPLATE, [json.dumps(request), *(ticket["state"] for ticket in TICKETS)]).save_pretrained(
        folder
    )
    if (folder / "model.safetensors").exists():
        return folder
    heads = dict(
        zip(["num_attention_heads", "num_key_value_heads", "linear_num_value_heads"], _HEADS[size], strict=True)
    )
    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    config = transformers.Qwen3_5TextConfig(**{**_HYBRID, **QWEN3_5_SIZES[size], **heads}, rope_parameters=rope)
    with torch.device("meta"):
        shapes = {name: value.shape for name, value in transformers.Qwen3_5ForCausalLM(config).named_parameters()}
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors = {name: torch.randn(shape, device=device).mul_(0.02).bfloat16().cpu() for name, shape in shapes.items()}
    for name in tensors:
        if name.endswith("linear_attn.norm.weight"):  # The only norm whose scale is not stored less one.
            tensors[name] += 1
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder
