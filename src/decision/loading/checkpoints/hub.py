"""Fetching a model from the Hugging Face hub, or finding it in the hub's cache. ModelScope's names are passed on."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from decision.loading.checkpoints import modelscope
from decision.support.errors import InputError, MissingModelError, ModelError, first_line, quote

# With the licence, which a quantised copy takes along.
_SMALL_FILES = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt", "LICENSE*", "NOTICE*"]


def fetch_settings(model: str, revision: str | None, *, with_code: bool) -> Path:
    """All but the weights, so that a model we cannot read is refused before gigabytes move."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    patterns = [*_SMALL_FILES, "*.py"] if with_code else _SMALL_FILES
    if model.startswith(modelscope.PREFIX):
        return modelscope.open_snapshot(model, revision or modelscope.DEFAULT_REVISION, patterns).folder
    with _hub_errors(model, revision), disable_progress_bars():
        return Path(snapshot_download(model, revision=revision, allow_patterns=patterns, ignore_patterns="*/*"))


def commit_of(model: str, revision: str | None, folder: Path) -> str:
    """What names the version that ``fetch_settings`` gave as ``folder``. ModelScope tells only the branch or tag."""
    return (revision or modelscope.DEFAULT_REVISION) if model.startswith(modelscope.PREFIX) else folder.name


def listed_files(model: str, commit: str) -> frozenset[str]:
    """The repository's paths, as ``fetch_settings`` left them in the cache. An old cache, used offline, has none."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    if snapshot := modelscope.SNAPSHOTS.get((model, commit)):
        return frozenset(snapshot.files or ())
    try:
        return frozenset(each.path for each in get_cached_repo_tree(model, revision=commit))
    except CachedRepoTreeNotFoundError:
        return frozenset()


def fetch_files(model: str, commit: str, names: Sequence[str]) -> bool:
    """Put the files into that commit's folder. False when the repository lacks one. Cached files need no network."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    if snapshot := modelscope.SNAPSHOTS.get((model, commit)):
        return snapshot.fetch(names)
    with _hub_errors(model, commit), nullcontext() if sys.stderr.isatty() else disable_progress_bars():
        try:
            for name in names:
                hf_hub_download(model, name, revision=commit)
        except RemoteEntryNotFoundError:
            return False
    return True


@contextmanager
def _hub_errors(model: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError:
        raise MissingModelError(f"{quote(model, 200)} is neither a folder nor a hub id such as OWNER/NAME.") from None
    except errors.GatedRepoError:
        raise InputError(f"{model} is gated. Accept its terms on the hub, then run: hf auth login") from None
    except errors.RepositoryNotFoundError:
        remedy = "Check the name; for a private model, run: hf auth login"
        raise MissingModelError(f"{model} is neither a folder here nor a model on the hub. {remedy}") from None
    except errors.RevisionNotFoundError:
        raise MissingModelError(f"{model} has no revision {quote(revision)}. Check --revision.") from None
    except Exception as error:  # The hub's HTTP client, and so the class of a network fault, varies by version.
        remedy = "Check the name and the network, or give a local folder."
        cause = first_line(error.__cause__ or error).rstrip(".")
        raise ModelError(f"{model} is not a folder here and cannot be downloaded: {cause}. {remedy}") from error
