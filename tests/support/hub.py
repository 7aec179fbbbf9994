"""A stand-in for the hub's client, which serves folders as repositories and records what was downloaded."""

import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

import huggingface_hub
from huggingface_hub.errors import RemoteEntryNotFoundError

COMMIT = "c" * 40


def fake_hub(monkeypatch, cache, repositories):
    """``repositories`` maps hub ids to folders. Gives the list of (id, revision, path) that downloads add to."""
    fetched = []

    def paths(model):
        root = repositories[model]
        return [path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()]

    def download(model, name, revision):
        if name not in paths(model):
            raise RemoteEntryNotFoundError.__new__(RemoteEntryNotFoundError)  # Its constructor wants a response.
        target = cache / model / COMMIT / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(repositories[model] / name, target)
        fetched.append((model, revision, name))

    def download_small_files(model, revision, allow_patterns, ignore_patterns):
        (cache / model / COMMIT).mkdir(parents=True, exist_ok=True)
        for name in paths(model):
            if any(fnmatch(name, each) for each in allow_patterns) and not fnmatch(name, ignore_patterns):
                download(model, name, revision)
        return cache / model / COMMIT

    def listing(model, revision):
        return [SimpleNamespace(path=name) for name in paths(model)]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_small_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "get_cached_repo_tree", listing)
    return fetched
