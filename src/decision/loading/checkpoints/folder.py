"""From a model's name to its folder, and the family that it belongs to."""

from pathlib import Path

from decision.backends.checkpoint import Checkpoint
from decision.loading.checkpoints import hub
from decision.loading.checkpoints.basal import BasalFamily
from decision.loading.checkpoints.d3 import D3Family
from decision.loading.checkpoints.decider import DeciderFamily
from decision.loading.checkpoints.encoders import SMALL_ENCODERS
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.files import read_config, refuse_pointer, with_weights
from decision.loading.checkpoints.julia import JuliaFamily
from decision.loading.checkpoints.kev import KevFamily
from decision.loading.checkpoints.laya import LayaFamily
from decision.loading.checkpoints.refused import JOINT_READERS, OTHER_READOUTS
from decision.loading.checkpoints.startlux import StartLuxFamily
from decision.loading.options import ModelOptions
from decision.support.errors import MissingModelError
from decision.support.paths import user_path


def family_of(checkpoint: Checkpoint) -> Family:
    return next(family for family in FAMILIES if family.matches(checkpoint))


def open_checkpoint(options: ModelOptions) -> Checkpoint:
    """A checkpoint that its family can read, with whole weight files."""
    found = find_checkpoint(options.name, options)
    return with_weights(family_of(found).open(found))


def find_checkpoint(name: str, options: ModelOptions) -> Checkpoint:
    """The folder and any config.json in it, as yet unchecked. No weights are fetched."""
    folder, commit = _find_folder(name, options)
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".model", ".jinja"):
            refuse_pointer(path)
    config = read_config(folder) if (folder / "config.json").is_file() else {}
    listed = hub.listed_files(name, commit) if commit else frozenset()
    return Checkpoint(name, folder, config, (), commit, options.trust_remote_code, listed=listed)


def _find_folder(name: str, options: ModelOptions) -> tuple[Path, str | None]:
    """The folder, and for a hub model its commit."""
    folder = user_path(name)
    if not name.strip():
        raise MissingModelError("the name is blank. Give a folder or a hub id.", ("model",))
    if folder.is_file():
        raise MissingModelError(f"{name} is a file. Give the folder that holds config.json and the weights.")
    if folder.is_dir():
        if options.revision:
            raise MissingModelError(f"{name} is a folder, and --revision applies to hub models. Leave it out.")
        return folder, None
    if folder.is_absolute() or name.startswith((".", "~")):
        raise MissingModelError(f"{name}: no such folder.")
    folder = hub.fetch_settings(name, options.revision, with_code=options.trust_remote_code)
    return folder, hub.commit_of(name, options.revision, folder)


# A folder belongs to the first that matches it.
FAMILIES = [
    JuliaFamily(),
    BasalFamily(),
    LayaFamily(),
    DeciderFamily(),
    KevFamily(find_checkpoint),
    *JOINT_READERS,
    D3Family(),
    *OTHER_READOUTS,
    StartLuxFamily(),
    *SMALL_ENCODERS,
    Family(),
]
