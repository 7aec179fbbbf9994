"""Fetching ``modelscope:OWNER/NAME`` from ModelScope, into the cache that its own tools use.

That cache has a folder a branch, not a commit. So every load holds the folder to the repository's list of files, or an
updated config could be read with older weights.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from decision.support.cache import file_hash
from decision.support.errors import DecisionError, InputError, MissingModelError, ModelError, first_line, quote
from decision.support.extras import missing_extra

logger = logging.getLogger(__name__)

PREFIX = "modelscope:"
DEFAULT_REVISION = "master"

_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WEIGHTS = ("*.safetensors", "*.bin")


@dataclass(frozen=True)
class Snapshot:
    model: str  # With the prefix.
    revision: str
    folder: Path
    files: Mapping[str, Any] | None  # ModelScope's record of each, by path. None when it cannot be reached.

    def fetch(self, names: Sequence[str]) -> bool:
        """Put the files into the folder. False when the repository lacks one."""
        absent = [name for name in names if not (self.folder / name).is_file()]
        if absent and self.files is None:
            raise ModelError(f"{self.model}: {absent[0]} is not in the cache, and ModelScope cannot be reached.")
        files = self.files or {}
        if any(name not in files for name in absent):
            return False
        with _client(self.model, self.revision) as client:
            for name in absent:
                _download(client, self.model, self.revision, files[name])
        return True


SNAPSHOTS: dict[tuple[str, str], Snapshot] = {}  # As last opened, by model and revision.


def open_snapshot(model: str, revision: str, patterns: Sequence[str]) -> Snapshot:
    """With the top folder's files that match ``patterns``."""
    if not _ID.fullmatch(repository := model.removeprefix(PREFIX)):
        raise MissingModelError(f"{quote(model, 200)} is not of the form {PREFIX}OWNER/NAME.")
    with _client(model, revision) as client:
        try:
            listed = client.list_repo_files(repository, "model", revision=revision)
        except OSError as fault:
            snapshot = _cached(client, model, revision, fault)
        else:
            files = {each.path: each for each in listed if not each.is_dir and ".." not in Path(each.path).parts}
            paths = [_download(client, model, revision, files[name]) for name in files if _matches(name, patterns)]
            if not paths:
                raise InputError(f"{model} has no config.json. Give a model in the Hugging Face layout.")
            snapshot = Snapshot(model, revision, paths[0].parent, files)
            _drop_outdated(snapshot.folder, files, patterns)
    SNAPSHOTS[model, revision] = snapshot
    return snapshot


def _cached(client: Any, model: str, revision: str, fault: OSError) -> Snapshot:
    from modelscope_hub.errors import CacheNotFound

    try:
        folder = client.download_repo(model.removeprefix(PREFIX), "model", revision=revision, local_files_only=True)
    except CacheNotFound:
        raise fault from None
    logger.warning("ModelScope cannot be reached. Using the copy in %s.", folder)
    return Snapshot(model, revision, folder, None)


def _drop_outdated(folder: Path, files: Mapping[str, Any], patterns: Sequence[str]) -> None:
    """A changed file is fetched again when it is needed. One that is not listed may be the user's, and so stays."""
    for name, listed in files.items():
        if listed.sha256 and (path := folder / name).is_file() and file_hash(path) != listed.sha256:
            path.unlink()
    for path in sorted(folder.iterdir()):
        if path.name not in (*files, "calibration.json") and _matches(path.name, (*patterns, *_WEIGHTS)):
            raise InputError(f"{path} is not part of this revision, and could change the answers. Move it away.")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return "/" not in name and not name.startswith(".") and any(fnmatchcase(name, each) for each in patterns)


def _download(client: Any, model: str, revision: str, listed: Any) -> Path:
    checks = {"expected_sha256": listed.sha256, "file_size": listed.size or None}
    return Path(client.download_file(model.removeprefix(PREFIX), "model", listed.path, revision=revision, **checks))


@contextmanager
def _client(model: str, revision: str) -> Iterator[Any]:
    if find_spec("modelscope_hub") is None:
        raise missing_extra("modelscope", model)
    from modelscope_hub import HubApi, errors

    # Otherwise the library asks a cloud's metadata address where it runs, to download from the same region.
    os.environ.setdefault("MODELSCOPE_DOWNLOAD_INTRA_CLOUD", "false")
    try:
        yield HubApi()
    except errors.NotExistError:
        remedy = "Check the name and --revision; for a private model, set MODELSCOPE_API_TOKEN."
        raise MissingModelError(
            f"ModelScope has no {model.removeprefix(PREFIX)} at {quote(revision)}. {remedy}"
        ) from None
    except (errors.AuthenticationError, errors.PermissionDeniedError):
        raise InputError(f"{model} needs an account that may read it. Set MODELSCOPE_API_TOKEN.") from None
    except DecisionError:
        raise
    except (errors.HubError, OSError) as error:
        cause = first_line(error).rstrip(".")
        raise ModelError(
            f"{model} cannot be downloaded: {cause}. Check the network, or give a local folder."
        ) from error
