"""A transformers model with quantised layers, for the reference and the encoder-decoder engine."""

import logging
import math
from typing import Any

import torch

from decision.backends.parsed import original
from decision.backends.pytorch.pretrained import require_whole
from decision.backends.pytorch.quantized.survey import NOT_LINEAR, Survey, survey_layers, unconverted_tensors
from decision.backends.pytorch.quantized.weights import QuantizedWeights

logger = logging.getLogger(__name__)


def load_quantized_model(weights: QuantizedWeights, config: Any) -> Any:
    """The converted layers are never all in floating point, so a model that fits only in 8 bits still loads."""
    import transformers

    checkpoint, placement, config = weights.checkpoint, weights.placement, original(config)
    survey = survey_layers(weights, config)
    warn_if_mostly_kept(weights, survey)
    # Copies, because a product's last bits depend on its weights' alignment, and so on their place in the file.
    tensors = {name: weights.stored(name).clone() for name in unconverted_tensors(weights, survey)}
    for layer in survey.converted:  # Stand-ins that take no memory.
        tensors[f"{layer}.weight"] = torch.zeros((), dtype=placement.dtype).expand(weights.matrix_shape(layer))
    transformers.logging.disable_progress_bar()
    model, report = survey.model_class.from_pretrained(
        None,
        config=config if survey.model_class.config_class is type(config) else config.get_text_config(),
        state_dict=tensors,
        dtype=placement.dtype,
        output_loading_info=True,
    )
    require_whole(checkpoint, report)
    if (checkpoint.folder / "generation_config.json").is_file():  # It names the decoder's first tokens.
        model.generation_config = transformers.GenerationConfig.from_pretrained(checkpoint.folder)
    for layer, name in survey.converted.items():
        model.set_submodule(name, weights.linear([layer], bias=model.get_submodule(name).bias is not None))
    return model.to(placement.device).eval()


def warn_if_mostly_kept(weights: QuantizedWeights, survey: Survey) -> None:
    unreached = [layer for layer, reason in survey.kept.items() if reason == NOT_LINEAR]
    sizes = {
        name: math.prod(weights.shape(name) if name in weights else weights.matrix_shape(name)) for name in unreached
    }
    if sum(sizes.values()) > survey.converted_weights:
        logger.warning(
            "%s: most weights are not in plain linear layers, such as %s, so %s leaves them in floating point.",
            weights.checkpoint.name,
            max(sizes, key=sizes.__getitem__),
            weights.recipe.name,
        )
