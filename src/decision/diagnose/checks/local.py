"""Checks of a checkpoint that PyTorch runs here: its files, its prompt, the machine, and the fast path."""

import gc
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from decision.backends.checkpoint import Checkpoint
from decision.core.prompts import LETTERS
from decision.core.scores import Floats, probabilities
from decision.core.seams import Scorer
from decision.diagnose.checks.behaviour import behaviour_checks, calibration_check
from decision.diagnose.checks.images import shape_request
from decision.diagnose.checks.probes import BRANCHING_REQUEST
from decision.diagnose.checks.results import Check, failure, judge
from decision.loading.encoder import EncoderModel
from decision.loading.local import LocalModel
from decision.loading.options import ModelOptions
from decision.loading.recognise import BASAL_CONFIG, DECISION_CONFIG, UnsupportedModelError
from decision.loading.scorers import prepare_for_torch, torch_scorer
from decision.support.errors import DecisionError, quote

if TYPE_CHECKING:
    from decision.backends.pytorch.build import EnginePlan

_EXACT_TOLERANCE = 1e-3
_ROUNDED_TOLERANCE = 0.1  # For bf16 and quantised layers, whose rounding depends on the order of the sums.


def files_check(checkpoint: Checkpoint) -> Check:
    """Opening it has verified them."""
    files = checkpoint.weight_files
    size = _bytes(sum(path.stat().st_size for path in files))
    return Check("files", "pass", f"{len(files)} weight file{'s' * (len(files) > 1)}, whole, {size}")


def torch_checks(checkpoint: Checkpoint, options: ModelOptions) -> Iterator[Check]:
    """Stops at the first failure that later checks would only repeat."""
    stage = "config"
    try:
        checkpoint.parsed_config()
        stage = "tokenizer" if options.adapter is None else "tokenizer and adapter"
        model = prepare_for_torch(checkpoint, options)
        yield from _prompt_checks(model) if isinstance(model, LocalModel) else [_encoder_check(model)]
        stage = "device"
        plan = model.plan(options)
        machine = list(_machine_checks(plan))
        yield from machine
        if all(check.status != "fail" for check in machine):
            stage = "weights"
            yield from _running_checks(model, plan, options)
    except UnsupportedModelError as error:
        yield failure("config", error)
    except DecisionError as error:
        yield failure(stage, error)


def _encoder_check(model: EncoderModel) -> Check:
    layers = f"{model.config.num_hidden_layers} layers and {model.head_layers} in its head"
    return Check("config", "pass", f"a Julia encoder of {layers}, up to {model.tokenizer.limit:,} tokens")


def _bytes(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _prompt_checks(model: LocalModel) -> Iterator[Check]:
    config, tokenizer, context = model.config, model.tokenizer, model.tokenizer.context
    trained = f" (trained on {context.trained:,})" if context.trained < context.limit else ""
    own = "".join(f", with a {n}" for n in (DECISION_CONFIG, BASAL_CONFIG) if (model.checkpoint.folder / n).is_file())
    yield Check("config", "pass", f"{config.model_type}, up to {context.limit:,} tokens{trained}{own}")
    prompt = f"the {model.readout.format.name} prompt"
    if tokenizer.template.present:
        yield Check("chat template", "pass", f"renders {prompt}, with thinking off")
    else:
        remedy = (
            "This looks like a base model, which follows instructions poorly. Prefer its instruction-tuned version."
        )
        yield judge("chat template", config.is_encoder_decoder, f"none, so {prompt} goes in as it is", remedy)
    count = len(model.label_ids)
    first = tokenizer.raw.convert_ids_to_tokens(model.label_ids[0])
    labels = f"A to {LETTERS[count - 1]}" if count <= len(LETTERS) else f"A to Z and {count - len(LETTERS)} pairs"
    detail = f"{labels} are {count} distinct tokens, such as {quote(first)}"
    if count < len(LETTERS):
        detail += f"; more than {count} options are read in rounds"
    yield judge(
        "label tokens", count >= 10, detail, "A score of more levels than that is unreliable. Use another model."
    )


def _machine_checks(plan: "EnginePlan") -> Iterator[Check]:
    from decision.backends.pytorch import hardware
    from decision.backends.pytorch.fast.tuning import Tuning

    device, precision = plan.placement.device, plan.placement.precision
    yield Check("device", "pass", hardware.describe_device(device))
    emulated = precision == "bf16" and not hardware.has_native_bf16(device)
    detail = f"{plan.quantization} over {precision}" if plan.quantization else precision
    remedy = "It is several times slower than float32. Use --precision auto."
    yield judge("precision", not emulated, detail + ", which is not native here" * emulated, remedy)
    weights, free = plan.weight_bytes(), hardware.free_memory(device)
    needed = weights + 2 * Tuning.of(plan.placement).cache_bytes  # The cache, and as much again for a pass.
    yield judge(
        "memory",
        needed <= free,
        f"needs about {_bytes(needed)} ({_bytes(weights)} of weights); {_bytes(free)} is free",
        "Free some memory, or use a smaller model or a smaller --precision.",
        otherwise="fail" if weights > free else "warn",
    )


def _running_checks(model: LocalModel | EncoderModel, plan: "EnginePlan", options: ModelOptions) -> Iterator[Check]:
    from decision.backends.pytorch.kernels import observe_kernels

    scorer = torch_scorer(model, plan, options)
    probed: list[list[Floats]] = []
    kernels = observe_kernels(lambda: probed.append(_probe(scorer)))
    slow = plan.placement.device.type == "cuda" and "delta rule in torch" in kernels
    remedy = "Without flash-linear-attention and causal-conv1d, hybrid models are over ten times slower on a GPU."
    yield judge("kernels", not slow, ", ".join(kernels) or "PyTorch's own", remedy)
    later = [*behaviour_checks(scorer), calibration_check(scorer, options, model.checkpoint.folder)]
    scorer.close()
    gc.collect()  # One model in memory at a time.
    if isinstance(model, LocalModel):
        yield _fast_path_check(model, plan, options, probed[0])
    yield from later


def _probe(scorer: Scorer) -> list[Floats]:
    """An image's question comes last, and only from an engine that reads images."""
    found = []
    for scored in scorer.score([BRANCHING_REQUEST, *(() if scorer.image_obstacle() else [shape_request("circle")])]):
        if isinstance(scored, DecisionError):
            raise scored
        found += [probabilities(scores) for scores in scored.scores.values()]
    return found


def _fast_path_check(model: LocalModel, plan: "EnginePlan", options: ModelOptions, fast: list[Floats]) -> Check:
    if plan.obstacle:
        detail = f"it does not implement {plan.obstacle}, so the reference backend runs"
        return Check("fast path", "warn", detail, "Answers are right, but slower. Llama and Qwen models are fast.")
    if not plan.fast:
        return Check("fast path", "warn", "turned off by --backend reference", "Leave that out for speed.")
    reference = _probe(torch_scorer(model, replace(plan, fast=False), options))
    gap = max(float(abs(ours - theirs).max()) for ours, theirs in zip(fast, reference, strict=False))
    exact = plan.placement.precision == "float32" and not plan.quantization
    tolerance = _EXACT_TOLERANCE if exact else _ROUNDED_TOLERANCE
    detail = f"probabilities within {gap:.1e} of the reference's (limit {tolerance:g})"
    return judge("fast path", gap <= tolerance, detail, "Use --backend reference, and report this.", otherwise="fail")
