"""A checkpoint as a transformers model: loading it, and calling it for an answer or its hidden states."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch

from decision.backends.checkpoint import Checkpoint
from decision.backends.parsed import original
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.hybrids import guard_kernels
from decision.backends.pytorch.weights import Weights
from decision.core.seams import Layers
from decision.support.errors import ModelError


def auto_class(checkpoint: Checkpoint, config: Any) -> Any:
    import transformers

    if checkpoint.bare:
        return transformers.AutoModel
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    if type(original(config)) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or "auto_map" in checkpoint.config:
        return transformers.AutoModelForCausalLM
    return transformers.AutoModelForImageTextToText


def leaves_tower_out(checkpoint: Checkpoint, config: Any) -> bool:
    """Whether the class that loads a model which reads images is that of its text part alone."""
    import transformers

    if auto_class(checkpoint, config) is not transformers.AutoModelForCausalLM:
        return False
    kind = type(original(config))
    return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[kind].config_class is not kind


def misfit(checkpoint: Checkpoint, tensor: str) -> ModelError:
    remedy = "Use the config that came with the weights."
    return ModelError(f"{checkpoint.name}: {tensor} is not of the size that its config.json means. {remedy}")


def require_whole(checkpoint: Checkpoint, report: Mapping[str, Any]) -> None:
    """transformers fills missing weights with random numbers and carries on. ``report`` is its loading info."""
    if misfits := sorted(name for name, *_ in report["mismatched_keys"]):
        raise misfit(checkpoint, misfits[0])
    if missing := sorted(report["missing_keys"]):
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise ModelError(f"{checkpoint.name}: its weights lack {missing[0]}{more}. Download or save it again.")


def load_model(checkpoint: Checkpoint, config: Any, placement: Placement, loader: Any = None) -> Any:
    """The checkpoint as a transformers model, on its device."""
    import transformers

    config = original(config)
    transformers.logging.disable_progress_bar()
    with checkpoint.loading("weights"):
        source: dict[str, Any] = {"pretrained_model_name_or_path": checkpoint.folder}
        if checkpoint.base:  # Only our own reader adds its adapter to the base's weights.
            weights, loader = Weights(checkpoint, placement), transformers.MODEL_MAPPING[type(config)]
            tensors = {name: weights.tensor(name).cpu() for name in weights if not name.startswith("lm_head.")}
            source = {"pretrained_model_name_or_path": None, "config": config, "state_dict": tensors}
        model, report = (loader or auto_class(checkpoint, config)).from_pretrained(
            **source,
            dtype=placement.dtype,
            trust_remote_code=checkpoint.trust_remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # Refused below, by name.
        )
        require_whole(checkpoint, report)
        return with_own_attention(checkpoint, model.to(placement.device).eval())


def with_own_attention(checkpoint: Checkpoint, model: Any) -> Any:
    """Lift the causal mask for an "Instant" checkpoint. Its linear layers take no notice of this."""
    guard_kernels(model)
    if checkpoint.bidirectional:
        model.get_decoder().config.is_causal = False
    # Older transformers would take PyTorch's attention for Gemma 2, and silently leave out the cap on its scores.
    if getattr(model.config.get_text_config(decoder=True), "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")
    return model


def layers_of(config: Any) -> Layers:
    """An encoder-decoder model offers its encoder's layers, then its decoder's last: an earlier one saves little."""
    if config.is_encoder_decoder:
        pooled = getattr(config, "encoder", config).get_text_config(encoder=True).num_hidden_layers
        return Layers(pooled + 1, pooled)
    return Layers(config.get_text_config().num_hidden_layers)


def mean_direction(states: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """[sequences, tokens, width] to [sequences, width]. A plain mean is ruled by the few tokens with huge states."""
    directions = torch.nn.functional.normalize(states.float(), dim=-1) * present[..., None]
    return directions.sum(dim=1) / present.sum(dim=1, keepdim=True)


def answer_arguments(model: Any, batch: int = 1) -> dict[str, Any]:
    """What a forward takes beside its input, for its last logits to be the answer's."""
    if model.config.is_encoder_decoder:
        start = torch.tensor([decoder_start(model)] * batch, device=model.device)
        return {"use_cache": False, "decoder_input_ids": start}
    trims = "logits_to_keep" in inspect.signature(model.forward).parameters
    return {"use_cache": False, **({"logits_to_keep": 1} if trims else {})}


def decoder_start(model: Any) -> list[int]:
    """The tokens that an encoder-decoder model has written before its answer's first word."""
    settings = model.generation_config
    start = settings.decoder_start_token_id
    start = model.config.decoder_start_token_id if start is None else start
    return [start] if settings.forced_bos_token_id is None else [start, settings.forced_bos_token_id]
