"""Merging a peft adapter into a checkpoint, so that every engine and precision can run the result."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.hardware import Placement, choose_placement
from decision.backends.pytorch.pretrained import answer_arguments, load_model
from decision.backends.pytorch.quantized.recipes import saved_recipe
from decision.support.errors import DecisionError, InputError, first_line
from decision.support.extras import missing_extra

_PROBE_TOKENS = 16
_TOLERANCE = {"float32": 0.01, "bf16": 0.1}  # Of the logits' spread. Rounding stays well below.


def require_peft(purpose: str) -> Any:
    try:
        import peft
    except ImportError:
        raise missing_extra("train", purpose) from None
    return peft


def float_placement(checkpoint: Checkpoint, device: str, precision: str) -> Placement:
    """Where weights are trained or merged. That is before any quantisation."""
    if "quantization_config" in checkpoint.config or saved_recipe(checkpoint):
        raise InputError(
            f"{checkpoint.name} is quantised, and a LoRA adapter needs the original weights. "
            "Use the original model. --precision quantises it once the adapter is merged."
        )
    return choose_placement(device, precision if precision in ("float32", "bf16") else "auto")


def merge_adapter(checkpoint: Checkpoint, adapter: Path, precision: str, target: Path) -> None:
    """Write the merged config and weights. They stay in ``precision``, since bf16 would round a small change away."""
    peft = require_peft("a peft adapter")
    try:
        settings = peft.PeftConfig.from_pretrained(str(adapter))
        if settings.is_prompt_learning:
            kind = settings.peft_type.value
            raise InputError(f"{adapter} is a {kind} adapter, which adds tokens and cannot be merged. Use LoRA.")
        names = list(peft.load_peft_weights(str(adapter), device="cpu"))
        # An adapter that was trained beside a vision tower names its layers from there.
        loader = transformers.AutoModelForImageTextToText if any(".language_model." in n for n in names) else None
        placement = Placement(torch.device("cpu"), precision)
        model = load_model(checkpoint, checkpoint.parsed_config(), placement, loader)
        _untie_if_adapted(model, names)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # What matters among them is checked here.
            adapted = peft.PeftModel.from_pretrained(
                model, str(adapter), torch_device="cpu", strict_adapter_check="error"
            ).eval()
            before = _probe(model)
            merged = adapted.merge_and_unload(safe_merge=True)
        if (_probe(merged) - before).std() > _TOLERANCE[precision] * before.std():
            raise InputError(f"{adapter} answers differently once merged into {checkpoint.name}, so it cannot be used.")
    except (DecisionError, MemoryError):
        raise
    except Exception as error:  # peft raises many classes for an adapter that does not fit.
        made_for = json.loads((adapter / "adapter_config.json").read_bytes()).get("base_model_name_or_path")
        remedy = f" It names {made_for} as its model." if made_for else ""
        cause = first_line(error).rstrip(".:")
        raise InputError(f"{adapter} cannot be merged into {checkpoint.name}: {cause}.{remedy}") from error
    merged.save_pretrained(target)


def _untie_if_adapted(model: Any, names: list[str]) -> None:
    """A change to a tied embedding or output matrix would otherwise be merged into both."""
    table, head = model.get_input_embeddings(), model.get_output_embeddings()
    ends = [f".{name}." for name, module in model.named_modules() if module is table or module is head]
    if head.weight is table.weight and any(end in name for end in ends for name in names):
        head.weight = torch.nn.Parameter(table.weight.detach().clone())
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False


def _probe(model: Any) -> torch.Tensor:
    with torch.no_grad():
        tokens = torch.arange(_PROBE_TOKENS)[None] + _PROBE_TOKENS
        logits: torch.Tensor = model(input_ids=tokens, **answer_arguments(model)).logits[0, -1].float()
    return logits
