"""Applying ``--adapter`` to a model."""

import json
import logging
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.core.formats import FORMATS
from decision.core.provenance import Provenance
from decision.core.seams import Scorer
from decision.loading.adapter_folder import Adapter, read_heads
from decision.loading.checkpoints.files import read_config
from decision.loading.checkpoints.folder import family_of
from decision.loading.checkpoints.hashes import checkpoint_provenance
from decision.loading.options import ModelOptions
from decision.scorers.adapted import AdaptedScorer
from decision.scorers.heads import StateReader
from decision.support.errors import InputError
from decision.support.shell import shell_line
from decision.support.storage import cache_folder, read_object, write_text
from decision.support.values import digest

logger = logging.getLogger(__name__)

_MERGES_KEPT = 3
_OF_THE_WEIGHTS = ("weights", "config", "tokenizer")
_OF_THE_PROMPT = ("template", "prompt", "prompt_version")


def merged_checkpoint(checkpoint: Checkpoint, adapter: Adapter, options: ModelOptions) -> Checkpoint:
    """The checkpoint with a LoRA adapter merged in, or for heads itself. An adapter for other weights is refused."""
    base = checkpoint_provenance(checkpoint, None, None)
    _require_same(adapter, base, _OF_THE_WEIGHTS)
    if not adapter.is_peft:
        return checkpoint

    from decision.backends.pytorch.adapters import float_placement, merge_adapter

    placement = float_placement(checkpoint, options.device, options.precision)
    small_files = sorted((path.name, path.stat().st_mtime_ns) for path in checkpoint.companion_files())
    key = digest(
        [base.weights, base.config, adapter.identity, placement.precision, small_files, bool(adapter.training)]
    )
    folder = cache_folder() / "merged" / key
    if not folder.is_dir():
        logger.info("Merging %s into %s, once. The result is kept in %s.", adapter.folder, checkpoint.name, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            merged = Path(scratch, key)
            merge_adapter(checkpoint, adapter.folder, placement.precision, merged)
            for path in checkpoint.companion_files():
                shutil.copyfile(path, merged / path.name)
            if adapter.training and (family := family_of(checkpoint)).marker and family.fitted_keys:
                # They were fitted to the old weights, and the adapter was trained and validated without them.
                settings = read_object(merged / family.marker, strict=False)
                kept = {key: value for key, value in settings.items() if key not in family.fitted_keys}
                write_text(merged / family.marker, json.dumps(kept))
            try:
                merged.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another process has just done the same.
                    raise
        _drop_old_merges(folder.parent)
    with suppress(OSError):  # The cache may be read-only.
        folder.touch()  # The merges used longest ago are dropped first.
    weights = tuple(sorted(folder.glob("*.safetensors")))
    return replace(checkpoint, folder=folder, config=read_config(folder), weight_files=weights)


def adapted_scorer(scorer: Scorer, adapter: Adapter, checkpoint: Checkpoint, name: str | None = None) -> Scorer:
    """The scorer with the adapter's heads and provenance. ``checkpoint`` is the model's own, with nothing merged.

    ``name`` is the trained folder's, where that was named as the model.
    """
    heads = read_heads(adapter)
    if heads:
        StateReader.of(scorer)
        _require_same(adapter, scorer.provenance, _OF_THE_WEIGHTS + _OF_THE_PROMPT)
        _warn_of_quantization(adapter, scorer.provenance)

    def provenance() -> Provenance:
        changes: dict[str, Any] = {"adapter": adapter.identity, **({"model": name} if name else {})}
        if adapter.is_peft:
            # The base's hashes, since a merge's last bits differ between machines and would void every calibration.
            base = checkpoint_provenance(checkpoint, None, None)
            changes |= {field: getattr(base, field) for field in _OF_THE_WEIGHTS}
        return scorer.provenance.model_copy(update=changes)

    if adapter.training and adapter.is_peft:
        _require_same(adapter, provenance(), _OF_THE_PROMPT)
    info = replace(scorer.info, name=name or scorer.info.name)
    if training := adapter.training:
        info = replace(
            info,
            trained_questions={each.unordered_fingerprint: each for each in training.head_questions},
            stored_questions=training.asked,
            trained_on=frozenset(training.trained_on + training.trained_on_alike),
            state_recipe=training.state_recipe,
            heads_only_rank=training.method == "cluster",
        )
    return AdaptedScorer(scorer, info, provenance, heads)


def _require_same(adapter: Adapter, now: Provenance, fields: tuple[str, ...]) -> None:
    if adapter.training is None:
        return
    then = adapter.training.provenance
    if found := [str(each) for each in then.differences(now) if each.field in fields]:
        flags = ["--model", then.model, *(["--revision", then.commit] if then.commit else [])]
        flags += ["--prompt", then.prompt] if then.prompt in FORMATS and now.prompt not in (None, then.prompt) else []
        flags = ["--model", str(adapter.folder)] if adapter.training.method == "finetune" else flags
        raise InputError(
            f"{adapter.folder} was trained on another model or prompt: {'; '.join(found)}. "
            f"Pass {shell_line(flags)}, or train again."
        )


def _warn_of_quantization(adapter: Adapter, now: Provenance) -> None:
    for each in adapter.training.provenance.differences(now) if adapter.training else ():
        if each.field == "quantization":
            logger.warning("%s: %s. Evaluate its heads again, or train them this way.", adapter.folder, each)


def _drop_old_merges(folder: Path) -> None:
    """Each is as large as its model, and every new training makes another."""
    merges = [path for path in folder.iterdir() if not path.name.startswith(".")]
    for path in sorted(merges, key=lambda path: path.stat().st_mtime)[:-_MERGES_KEPT]:
        shutil.rmtree(path, ignore_errors=True)
