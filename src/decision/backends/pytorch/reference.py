"""The reference engine: plain transformers, one prompt at a time. The oracle for every fast path."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import Logits
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.kernels import inference
from decision.core.errors import ModelError
from decision.core.seams import Runtime


def load_model(checkpoint: Checkpoint, config: Any, placement: Placement) -> Any:
    """The checkpoint as a transformers model, on its device."""
    if config.is_encoder_decoder:
        loader = transformers.AutoModelForSeq2SeqLM
    elif type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or "auto_map" in checkpoint.config:
        loader = transformers.AutoModelForCausalLM
    else:
        loader = transformers.AutoModelForImageTextToText
    transformers.logging.disable_progress_bar()
    with checkpoint.loading("weights"):
        model, report = loader.from_pretrained(
            checkpoint.folder,
            dtype=placement.dtype,
            trust_remote_code=checkpoint.trust_remote_code,
            output_loading_info=True,
        )
        # transformers fills these with random numbers and carries on.
        if missing := sorted(report["missing_keys"]):
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise ModelError(f"{checkpoint.name}: its weights lack {missing[0]}{more}. Download or save it again.")
        return model.to(placement.device).eval()


def decoder_start(model: Any) -> list[int]:
    """The tokens that an encoder-decoder model has written before its answer's first word."""
    settings = model.generation_config
    start = settings.decoder_start_token_id
    start = model.config.decoder_start_token_id if start is None else start
    return [start] if settings.forced_bos_token_id is None else [start, settings.forced_bos_token_id]


class ReferenceEngine:
    def __init__(self, model: Any, placement: Placement, label_ids: Sequence[int]) -> None:
        self.model = model
        self.runtime = Runtime("reference", placement.device.type, placement.precision, fast_kernels=False)
        self._device = placement.device
        self._label_ids = list(label_ids)
        self._arguments: dict[str, Any] = {"use_cache": False}
        if model.config.is_encoder_decoder:
            self._arguments["decoder_input_ids"] = torch.tensor([decoder_start(model)], device=self._device)
        elif "logits_to_keep" in inspect.signature(model.forward).parameters:
            self._arguments["logits_to_keep"] = 1

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        with inference():
            return torch.stack([self._next_token(ids)[self._label_ids] for ids in sequences]).numpy()

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        with inference():
            return torch.stack([self._next_token(ids) for ids in sequences]).numpy()

    def _next_token(self, ids: list[int]) -> torch.Tensor:
        output = self.model(input_ids=torch.tensor([ids], device=self._device), **self._arguments)
        logits: torch.Tensor = output.logits[0, -1].to("cpu", torch.float32, copy=True)
        return logits
