"""Checks of a checkpoint that PyTorch runs here: its files, its prompt, the machine, and the fast path."""

import gc
from collections.abc import Iterator
from dataclasses import replace

from decision.backends.checkpoint import Checkpoint
from decision.core.prompts import LETTERS
from decision.core.scores import Floats, probabilities
from decision.core.seams import Scorer
from decision.diagnose.checks.behaviour import behaviour_checks, calibration_check
from decision.diagnose.checks.encoders import encoder_checks
from decision.diagnose.checks.probes import BRANCHING_REQUEST, shape_request
from decision.diagnose.checks.results import Check, failure, judge
from decision.loading.checkpoints.bare import BareModel
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.checkpoints.letters import LetterModel
from decision.loading.checkpoints.model import TorchPlan
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError, or_raise, quote
from decision.support.storage import size_text

_EXACT_TOLERANCE = 1e-3
_ROUNDED_TOLERANCE = 0.1  # For bf16 and quantised layers, whose rounding depends on the order of the sums.
_SLOW_ON_A_GPU = {
    "delta rule in torch": "Without flash-linear-attention, hybrid models are over ten times slower on a GPU.",
    "unfused attention": "Unfused attention is slow, and its memory grows with the square of a prompt's length.",
}


def files_check(checkpoint: Checkpoint) -> Check:
    """Opening it has verified them."""
    files = checkpoint.weight_files
    size = size_text(sum(path.stat().st_size for path in files))
    return Check("files", "pass", f"{len(files)} weight file{'s' * (len(files) > 1)}, whole, {size}")


def torch_checks(checkpoint: Checkpoint, options: ModelOptions) -> Iterator[Check]:
    """Stops at the first failure that later checks would only repeat."""
    stage = "config"
    try:
        checkpoint.parsed_config()
        stage = "tokenizer" if options.adapter is None else "tokenizer and adapter"
        planned = local.Plan(options, opened=checkpoint)
        if isinstance(planned.model, EncoderModel):
            stage = "weights"
            yield from encoder_checks(planned, planned.model)
            return
        model = planned.torch_model
        yield Check("config", "pass", model.description)
        yield from _prompt_checks(model) if isinstance(model, LetterModel) else ()
        stage = "device"
        plan = model.torch_plan(options)
        machine = list(_machine_checks(plan))
        yield from machine
        if all(check.status != "fail" for check in machine):
            stage = "weights"
            yield from _running_checks(planned, plan)
    except DecisionError as error:
        yield failure(stage, error)


def _prompt_checks(model: LetterModel) -> Iterator[Check]:
    config, tokenizer = model.config, model.tokenizer
    prompt = f"the {model.readout.format.name} prompt"
    if not model.readout.format.uses_chat_template:
        yield Check("chat template", "pass", f"{prompt} is built as the model was trained on it")
    elif tokenizer.template.present:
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


def _machine_checks(plan: TorchPlan) -> Iterator[Check]:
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
        f"needs about {size_text(needed)} ({size_text(weights)} of weights); {size_text(free)} is free",
        "Free some memory, or use a smaller model or a smaller --precision.",
        otherwise="fail" if weights > free else "warn",
    )


def _running_checks(planned: local.Plan, plan: TorchPlan) -> Iterator[Check]:
    from decision.backends.pytorch.kernels import observe_kernels

    scorer = planned.open_in_torch(plan)
    probed: list[list[Floats]] = []
    kernels = observe_kernels(lambda: probed.append(_probe(scorer)))
    yield kernels_check(kernels, plan.placement.device.type)
    later = [*behaviour_checks(scorer), calibration_check(scorer, planned.options, planned.calibrations)]
    scorer.close()
    gc.collect()  # One model in memory at a time.
    if isinstance(planned.model, LetterModel | BareModel):
        yield _fast_path_check(planned, plan, probed[0])
    yield from later


def kernels_check(kernels: list[str], device: str) -> Check:
    slow = [remedy for name, remedy in _SLOW_ON_A_GPU.items() if name in kernels and device == "cuda"]
    return judge("kernels", not slow, ", ".join(kernels) or "PyTorch's own", " ".join(slow))


def _probe(scorer: Scorer) -> list[Floats]:
    """An image's question comes last, and only from an engine that reads images."""
    found = []
    for scored in scorer.score([BRANCHING_REQUEST, *(() if scorer.image_obstacle() else [shape_request("circle")])]):
        found += [probabilities(scores) for scores in or_raise(scored).scores.values()]
    return found


def _fast_path_check(planned: local.Plan, plan: TorchPlan, fast: list[Floats]) -> Check:
    if plan.obstacle:
        detail = f"it does not implement {plan.obstacle}, so the reference backend runs"
        return Check("fast path", "warn", detail, "Answers are right, but slower. docs/models.md lists the fast ones.")
    if not plan.fast:
        return Check("fast path", "warn", "turned off by --backend reference", "Leave that out for speed.")
    reference = _probe(planned.open_in_torch(replace(plan, fast=False)))
    gap = max(float(abs(ours - theirs).max()) for ours, theirs in zip(fast, reference, strict=False))
    exact = plan.placement.precision == "float32" and not plan.quantization
    tolerance = _EXACT_TOLERANCE if exact else _ROUNDED_TOLERANCE
    detail = f"probabilities within {gap:.1e} of the reference's (limit {tolerance:g})"
    return judge("fast path", gap <= tolerance, detail, "Use --backend reference, and report this.", otherwise="fail")
