"""Spelling out a command for the user to run next."""

from dataclasses import fields
from pathlib import Path

from decision.cli.flags.data import data_flags
from decision.core.provenance import Provenance
from decision.datasets.options import DataOptions, Origin
from decision.loading.options import ModelOptions, UrlFromFile
from decision.runs.run import Source
from decision.support.shell import shell_line, shell_word


def model_flags(options: ModelOptions, *, without: tuple[str, ...] = ("max_error",)) -> str:
    """The flags that choose this model again, each led by a space. Empty for the defaults.

    An address from ``decision.toml`` stays there, because as a flag it would be trusted with the user's key.
    """
    words = []
    for option in fields(options):
        value = getattr(options, option.name)
        if value != option.default and option.name not in without and not isinstance(value, UrlFromFile):
            words += [f"--{option.name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return "".join(f" {shell_word(word)}" for word in words)


def batch_command(data: Source, given: DataOptions) -> str:
    """Answers the file that a run was made from, read the same way. Without model options."""
    origin, suffix = data.origin or Origin(), Path(data.name).suffix
    is_table = suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")
    options = DataOptions(
        questions=given.questions or origin.questions or ("QUESTIONS" if is_table else None),
        state_columns=origin.state_columns,
        image_columns=origin.image_columns,
        sheet=origin.sheet,
    )
    source, out = "INPUT", "OUTPUT"
    if origin.path and (path := Path(origin.path)).is_file():
        source, out = origin.path, f"{path.stem}-answers{suffix if is_table else '.jsonl'}"
    return shell_line(["decision", "batch", source, *data_flags(options), "--out", out])


def how_to_resume(*, overwrite: bool = False) -> str:
    return f"To resume, run the same command{' without --overwrite' if overwrite else ''}."


def options_of(provenance: Provenance, adapter: str | None) -> ModelOptions:
    """The options that load a stored run's model again, as far as it records them.

    It has no adapter's path, and no server's address, without which a remote model's name would mean its default host.
    """
    from decision.backends.pytorch.quantized.recipes import RECIPES
    from decision.core.formats import FORMATS

    recipe = (provenance.quantization or "").partition(" ")[0]
    usual_prompt = "startlux" if provenance.template else "plain"
    return ModelOptions(
        model=_name(provenance),
        revision=provenance.commit,
        precision=recipe if recipe in RECIPES else "auto",
        prompt=provenance.prompt if provenance.prompt in FORMATS and provenance.prompt != usual_prompt else "auto",
        rotations=provenance.rotations,
        adapter=(adapter or "DIR") if provenance.adapter else None,
        cascade_to=_name(provenance.cascade.to) if provenance.cascade else None,
    )


def _name(provenance: Provenance) -> str:
    return provenance.model if provenance.verified else "MODEL"
