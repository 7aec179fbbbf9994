"""The benchmarks that can be asked for by name, pinned to one revision."""

import hashlib
import logging
from pathlib import Path

from decision.datasets.cases import Case
from decision.datasets.hub import HubSet
from decision.datasets.shapes import JEVBENCH, TYPED_DECISIONS
from decision.support.errors import InputError, quote, suggest
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.storage import cache_folder, replacing

logger = logging.getLogger(__name__)

JEVBENCH_COMMIT = "bb05a335bc809e61b20c0f745d25499a82b326fc"
JEVBENCH_URL = f"https://raw.githubusercontent.com/fstandhartinger/jevbench/{JEVBENCH_COMMIT}/datasets/public"
JEVBENCH_SHA256 = {
    "easy": "231df3c2c8e88a1a8c137ebe85de96ba70fabd330849098ac7b3c52c70b7172b",
    "original": "5c2414edb3006b8bfcb70fda433f0f9ca015759433849f8d3104328a1f7c4180",
    "hard": "89e9e6becb33ed88c1de7d42dcc87531b2fb64cfaef4e1986faf7c37b3f80ebb",
}
TYPED_DECISIONS_ID = "LocalLLaMA/typed-decisions"
TYPED_DECISIONS_COMMIT = "f7a2487edd7a043a5441a5e9ccc7fe5ddbd9ebe8"

SUITE_ROWS = {
    JEVBENCH: 231,
    f"{JEVBENCH}:easy": 48,
    f"{JEVBENCH}:original": 72,
    f"{JEVBENCH}:hard": 111,
    TYPED_DECISIONS: 400,
    f"{TYPED_DECISIONS}:test": 400,
    f"{TYPED_DECISIONS}:train": 1200,
}


def parse_suite(source: str) -> tuple[str, str] | None:
    """The suite and the part of it that ``source`` names, if it names one."""
    suite, _, part = source.partition(":")
    if suite not in (JEVBENCH, TYPED_DECISIONS):
        return None
    if source not in SUITE_ROWS:
        raise InputError(f"{quote(source)} is not a suite. {suggest(source, SUITE_ROWS)}")
    return suite, part


def is_partial(suite: str | None, name: str, rows: int) -> bool:
    """Whether there are fewer rows than the named part has, or for a local file, than the whole suite."""
    return suite is not None and rows < SUITE_ROWS.get(name, SUITE_ROWS[suite])


def typed_decisions_on_hub(split: str) -> HubSet:
    return HubSet(TYPED_DECISIONS_ID, "all", TYPED_DECISIONS_COMMIT, split)


def typed_decisions_files(split: str, data_dir: Path) -> list[Path]:
    """A split's files in a copy of the hub's repository, or in a folder of their own."""
    for root in (data_dir / TYPED_DECISIONS, data_dir):
        for folder in (root / "all", root / "data" / "all", root, root / "data"):
            for pattern in (f"{split}*.parquet", f"{split}/*.parquet", f"{split}*.jsonl"):
                if files := sorted(folder.glob(pattern)):
                    return files
    raise InputError(
        f"{data_dir} has no {split}.parquet. Put the {split} split of {TYPED_DECISIONS_ID} there "
        f"(config 'all', revision {TYPED_DECISIONS_COMMIT})."
    )


def jevbench_tier(case: Case) -> str | None:
    """The file gives the tier. In a file of another name, the id begins with it."""
    for word in (case.place.partition(".")[0], case.id.partition("-")[0]):
        if word in JEVBENCH_SHA256:
            return word
    return None


def jevbench_files(tier: str, data_dir: Path | None) -> list[Path]:
    """One tier's file or all three, from ``data_dir`` or else from the cache, which is filled on first use."""
    tiers = [tier] if tier else list(JEVBENCH_SHA256)
    if data_dir is None:
        return [_cached(each) for each in tiers]
    folders = data_dir, data_dir / JEVBENCH, data_dir / "datasets" / "public"
    found = {each: path for each in tiers for folder in folders if (path := folder / f"{each}.jsonl").is_file()}
    if not found:
        raise InputError(f"{data_dir} has no {tiers[0]}.jsonl. Save {_address(tiers[0])} there.")
    for each in tiers:
        if each not in found:
            logger.warning(
                "%s has no %s.jsonl, so the suite is partial. Save %s there.", data_dir, each, _address(each)
            )
        elif not _is_pinned(each, found[each].read_bytes()):
            raise InputError(
                f"{found[each]}: its SHA-256 is not that of JevBench's {each} tier. "
                f"Replace it with {_address(each)}, or pass its path in place of the suite's name."
            )
    return list(found.values())


def _address(tier: str) -> str:
    return f"{JEVBENCH_URL}/{tier}.jsonl"


def _is_pinned(tier: str, content: bytes) -> bool:
    # Git on Windows changes the line ends of a checkout.
    forms = content, content.replace(b"\r\n", b"\n")
    return any(hashlib.sha256(form).hexdigest() == JEVBENCH_SHA256[tier] for form in forms)


def _cached(tier: str) -> Path:
    path = cache_folder() / "suites" / f"{JEVBENCH}-{JEVBENCH_COMMIT[:8]}" / f"{tier}.jsonl"
    if path.is_file() and _is_pinned(tier, path.read_bytes()):
        return path
    remedy = f"Save it as {path}, or put it in a folder and pass --data-dir."
    content = _download(_address(tier), remedy)
    if not _is_pinned(tier, content):
        raise InputError(f"{_address(tier)} sent a file with the wrong SHA-256. Is a proxy in the way? {remedy}")
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path


def _download(address: str, remedy: str) -> bytes:
    import httpx

    logger.info("Downloading %s", address)
    content = bytearray()
    try:
        with httpx.stream("GET", address, follow_redirects=True, timeout=20) as response:
            if not response.is_success:
                raise InputError(f"cannot download {address}: status {response.status_code}. {remedy}")
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_RECORD_BYTES:  # Far more than any tier, so the hash check will refuse it.
                    break
    except httpx.HTTPError as error:
        raise InputError(f"cannot download {address}: {error or type(error).__name__}. {remedy}") from None
    return bytes(content)
