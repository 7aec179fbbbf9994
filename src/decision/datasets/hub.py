"""Data sets on the Hugging Face hub, or a local copy of one, through the ``datasets`` library."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from decision.datasets.rows import Rows
from decision.support.errors import InputError, first_line, quote, suggest

logger = logging.getLogger(__name__)

HUB_PREFIX = "hf:"

_ADDRESS = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)(?:/([\w.-]+))?(?:@([\w./-]+))?(?::([\w.]+))?")
_SPLITS = ("test", "validation", "train")  # In order of preference.


@dataclass(frozen=True)
class HubSet:
    repository: str
    config: str | None = None
    revision: str | None = None
    split: str | None = None

    @classmethod
    def parse(cls, source: str) -> Self:
        if not (found := _ADDRESS.fullmatch(source)):
            raise InputError(f"{quote(source)} is not a hub data set. Write hf:OWNER/NAME[/CONFIG][@REVISION][:SPLIT].")
        return cls(*found.groups())


class HubSplits:
    """A data set, fetched or from ``data_dir``, and the split of it that is read."""

    def __init__(self, wanted: HubSet, name: str, data_dir: Path | None) -> None:
        self._name = name
        self._splits = {str(split): rows for split, rows in _load(wanted, name, data_dir).items()}
        self.chosen = wanted.split or next(each for each in (*_SPLITS, *self._splits) if each in self._splits)
        if self.chosen not in self._splits:
            raise InputError(f"{name} has no split {quote(self.chosen)}. {suggest(self.chosen, self._splits)}")
        if wanted.split is None and len(self._splits) > 1:
            logger.info("%s: reading the split %s. Add :SPLIT to the name for another.", name, quote(self.chosen))

    def rows(self) -> Rows:
        import pyarrow as pa

        from decision.datasets.formats.arrow import read_batches

        split = self._splits[self.chosen]
        table = split.data.table
        for at, field in enumerate(table.schema):
            if "label" in field.name and _is_withheld(table[at]) and self.labelled(field.name):
                table = table.set_column(at, field, pa.nulls(len(table), field.type))
        return read_batches(self._name, split.features.arrow_schema, table.to_batches(max_chunksize=256))

    def labelled(self, column: str) -> list[str]:
        """The splits that have labels in this column."""
        tables = {name: split.data.table for name, split in self._splits.items() if column in split.column_names}
        return [name for name, table in tables.items() if not _is_withheld(table[column])]


def _is_withheld(column: Any) -> bool:
    """A competition's test split has -1 or nothing for every label."""
    cells = (cell for chunk in column.chunks for cell in chunk)
    return all(cell.as_py() in (None, -1, "-1", "") for cell in cells)


def hub_cache() -> Path:
    """Where a fetched data set's image files lie."""
    from huggingface_hub.constants import HF_HOME

    return Path(HF_HOME)


def _load(wanted: HubSet, name: str, data_dir: Path | None) -> Any:
    import datasets

    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(logging.CRITICAL)
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Or even a local copy is reported over the network.
    path, revision = (str(data_dir.resolve()), None) if data_dir else (wanted.repository, wanted.revision)
    try:
        splits = datasets.load_dataset(path, wanted.config, revision=revision)
        first = next(iter(splits.values()))
        if first.info.builder_name != "csv":
            return splits
        # Left to itself, the library reads the id 00417 as a number and the label NA as missing.
        text = datasets.Features({column: datasets.Value("string") for column in first.column_names})
        return datasets.load_dataset(path, wanted.config, revision=revision, features=text, na_filter=False)
    except Exception as error:  # The library raises many unrelated types: its own, the hub's, httpx's and Arrow's.
        cause = first_line(error).rstrip(".")
        if data_dir:
            raise InputError(f"{name}: cannot be read from {data_dir}: {cause}.") from None
        pin = f" --revision {revision}" if revision else ""
        fetch = f"hf download {wanted.repository} --repo-type dataset{pin} --local-dir DIR"
        raise InputError(
            f"{name}: cannot be loaded: {cause}. If this machine is offline, run this on another: {fetch}\n"
            "Then copy DIR here, and pass --data-dir DIR."
        ) from None
