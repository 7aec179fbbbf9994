"""Spelling out a command for the user to run next."""

from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from decision.cli import output
from decision.cli.flags.data import data_flags
from decision.core.provenance import Provenance
from decision.datasets.options import DataOptions, Origin
from decision.loading.options import ANSWER_OPTIONS, ModelOptions, UrlFromFile
from decision.support.paths import user_path
from decision.support.shell import shell_line, shell_word

if TYPE_CHECKING:
    from decision.evaluate.summary import Summary
    from decision.runs.run import Source

_ENOUGH_LABELS = 100
_WEAK_ACCURACY = 0.9


def model_flags(options: ModelOptions, *, without: tuple[str, ...] = ANSWER_OPTIONS) -> str:
    """The flags that choose this model again, each led by a space. Empty for the defaults.

    An address from ``decision.toml`` stays there, because as a flag it would be trusted with the user's key.
    """
    words = []
    for option in fields(options):
        value = getattr(options, option.name)
        if value != option.default and option.name not in without and not isinstance(value, UrlFromFile):
            words += [f"--{option.name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return "".join(f" {shell_word(word)}" for word in words)


def spelled(words: Iterable[Any], model: ModelOptions | None = None) -> str:
    """``decision`` and these words, quoted for the user's shell, with the flags that choose ``model`` again."""
    return shell_line(["decision", *map(str, words)]) + (model_flags(model) if model else "")


def batch_command(data: "Source", given: DataOptions, *, has_questions: bool = False) -> str:
    """Answers the file that a run was made from, read the same way. Without model options.

    ``has_questions`` says that the model holds the run's questions, and so needs no file of them.
    """
    origin, suffix = data.origin or Origin(), Path(data.name).suffix
    is_table = suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")
    options = DataOptions(
        questions=None if has_questions else given.questions or origin.questions or ("QUESTIONS" if is_table else None),
        state_columns=origin.state_columns,
        image_columns=origin.image_columns,
        audio_columns=origin.audio_columns,
        sheet=origin.sheet,
        header_row=origin.header_row,
        encoding=origin.encoding,
        first_level=origin.first_level,
    )
    source, out = "INPUT", "OUTPUT"
    if origin.path and (path := Path(origin.path)).is_file():
        source, out = origin.path, f"{path.stem}-answers{suffix if is_table else '.jsonl'}"
    return shell_line(["decision", "batch", source, *data_flags(options), "--out", out])


def suggest_training(summary: "Summary", data: str, data_options: DataOptions, options: ModelOptions) -> None:
    """Where a local model is weak on a question that has enough labels to fit a head."""
    provenance = summary.info.provenance
    weak = any(q.labelled >= _ENOUGH_LABELS and q.correct < _WEAK_ACCURACY * q.labelled for q in summary.questions)
    if not weak or not provenance.verified or provenance.adapter or summary.info.data.suite:
        return
    uncalibrated = replace(options, calibration=None, force_calibration=False)
    command = spelled(["train", data, *data_flags(data_options)], uncalibrated)
    output.next_step(f"{command} --out trained", "to make it more accurate with these labels")


def after_run(summary: "Summary", folder: Path) -> None:
    run = shell_word(str(folder))
    if summary.metrics.n:
        output.next_step(f"decision calibrate {run}", "to learn what can be automated")
    else:
        output.next_step(f"decision compare {run} OTHER_RUN", "to see which answers another model changes")


def options_of(provenance: Provenance, adapter: str | None) -> ModelOptions:
    """The options that load a stored run's model again, as far as it records them.

    It has no adapter's path, and no server's address, without which a remote model's name would mean its default host.
    """
    from decision.backends.pytorch.quantized.recipes import RECIPES
    from decision.core.formats import FORMATS
    from decision.loading.adapter_folder import is_trained
    from decision.loading.trained import reading_of, stored_reading

    folder = provenance.model if is_trained(user_path(provenance.model)) else adapter
    recipe = (provenance.quantization or "").partition(" ")[0]
    usual_prompt = "startlux" if provenance.template else "plain"
    options = ModelOptions(
        model=_name(provenance),
        revision=provenance.commit,
        precision=recipe if recipe in RECIPES else "auto",
        prompt=provenance.prompt if provenance.prompt in FORMATS and provenance.prompt != usual_prompt else "auto",
        rotations=provenance.rotations,
        prior_debias=provenance.prior_debias,
        adapter=(adapter or "DIR") if provenance.adapter else None,
        cascade_to=_name(provenance.cascade.to) if provenance.cascade else None,
    )
    if not (provenance.adapter and folder and is_trained(user_path(folder))):
        return options
    # The folder names its base, and needs only the options that differ from those that it was trained with.
    own = stored_reading(folder)
    others = {name: value for name, value in reading_of(options).items() if own.get(name) != value}
    return ModelOptions(model=folder, cascade_to=options.cascade_to, **others)


def _name(provenance: Provenance) -> str:
    return provenance.model if provenance.verified else "MODEL"
