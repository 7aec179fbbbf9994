"""An encoder in plain transformers: for any architecture, for a GPU, for training, and as the oracle in tests."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.hardware import Placement, respect_cpu_quota
from decision.backends.pytorch.pretrained import require_whole
from decision.backends.sentence.graph.layouts import INT8_CONFIG
from decision.backends.sentence.spec import Batch, Dense, EncoderSpec, Network, PoolingMode
from decision.core.encoding import Vectors
from decision.core.seams import Runtime
from decision.support.errors import InputError


class EncoderModule(nn.Module):
    """From a batch to [windows, width], with gradients. ``model`` is the transformers model."""

    def __init__(self, checkpoint: Checkpoint, spec: EncoderSpec, unpooled: int = 0) -> None:
        """``unpooled`` is the tokenizer's: how many leading tokens the pooling leaves out."""
        super().__init__()
        self.spec, self._unpooled = spec, unpooled
        self.model = _pretrained(checkpoint, spec)
        with checkpoint.loading("dense layer"):
            self.stages = nn.Sequential(*(_dense(s) if isinstance(s, Dense) else _Normalize() for s in spec.stages))
        self._takes_types = "token_type_ids" in inspect.signature(self.model.forward).parameters

    def forward(self, batch: Batch) -> Tensor:
        given = (batch.input_ids, batch.attention_mask, batch.token_type_ids)
        ids, mask, types = (torch.from_numpy(each).to(self.model.device) for each in given)
        # RoBERTa numbers its positions, and BART finds its last token, by the padding's id.
        ids = ids.masked_fill(mask == 0, getattr(self.model.config, "pad_token_id", None) or 0)
        typed = self._takes_types and getattr(self.model.config, "type_vocab_size", 0) > 1
        output = self.model(input_ids=ids, attention_mask=mask, **({"token_type_ids": types} if typed else {}))
        if self.spec.labels:
            logits: Tensor = output.logits.float()
            return logits
        pooled = mask * (torch.arange(mask.shape[1], device=mask.device) >= self._unpooled)
        states = output.last_hidden_state.float()
        vectors: Tensor = self.stages(torch.cat([_pool(mode, states, pooled) for mode in self.spec.pooling], dim=-1))
        return vectors


class TorchNetwork(Network):
    def __init__(self, module: EncoderModule, placement: Placement) -> None:
        respect_cpu_quota()
        module.model.to(placement.dtype)
        self.module = module.to(placement.device).eval()
        self.runtime = Runtime("reference", placement.device.type, placement.precision)
        self.batch_tokens = 2048 if placement.device.type == "cpu" else 16_384
        self.padding_tokens = self.batch_tokens // 16  # About what one more pass costs.

    @torch.inference_mode()
    def run(self, batches: Sequence[Batch]) -> list[Vectors]:
        return [self.module(batch).cpu().numpy() for batch in batches]

    def close(self) -> None:
        del self.module


def _pretrained(checkpoint: Checkpoint, spec: EncoderSpec) -> Any:
    if checkpoint.config.get("quantization_config") == INT8_CONFIG:
        raise InputError(f"{checkpoint.name} is saved in int8, which transformers cannot read. Give the original.")
    loader = transformers.AutoModelForSequenceClassification if spec.labels else transformers.AutoModel
    if not spec.labels and checkpoint.config.get("model_type") in ("t5", "mt5", "umt5"):
        loader = transformers.AutoModelForTextEncoding
    with checkpoint.loading("weights"), _quietly():
        model, report = loader.from_pretrained(
            checkpoint.folder,
            dtype=torch.float32,
            trust_remote_code=checkpoint.trust_remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # Refused below, by name.
        )
    read = [name for name in report["missing_keys"] if spec.labels or not name.startswith("pooler.")]
    require_whole(checkpoint, {**report, "missing_keys": read})
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers would list the weights that an embedding leaves unread, such as a masked-word head."""
    transformers.logging.disable_progress_bar()
    before = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(before)


def _pool(mode: PoolingMode, states: Tensor, mask: Tensor) -> Tensor:
    """[windows, tokens, width] to [windows, width]."""
    weights = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    if mode in ("cls", "lasttoken"):
        return states[torch.arange(len(states)), (mask if mode == "cls" else weights).argmax(dim=1)]
    if mode == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1)
    weights = (weights if mode == "weightedmean" else mask).to(states.dtype)
    total = weights.sum(dim=1, keepdim=True).clamp(min=1e-9)
    return (states * weights[..., None]).sum(dim=1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def read_tensors(path: Path) -> dict[str, Tensor]:
    return load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)


def _dense(stage: Dense) -> nn.Module:
    tensors = {name.removeprefix("linear."): tensor for name, tensor in read_tensors(stage.weights).items()}
    outputs, inputs = tensors["weight"].shape
    linear = nn.Linear(inputs, outputs, bias="bias" in tensors)
    linear.load_state_dict(tensors)
    return nn.Sequential(linear, getattr(nn, stage.activation)())


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=-1)
