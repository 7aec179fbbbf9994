"""A model's vector for each text, kept in the folder. So only the first round loads a model."""

import io
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np

from decision.core.encoding import Vectors, unit
from decision.core.questions import Choice
from decision.core.requests import Request
from decision.core.seams import Hidden
from decision.label.belief import Features
from decision.label.ledger import WORK_FOLDER
from decision.label.sheet import Sheet
from decision.label.wording import Wording
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError, InputError
from decision.support.progress import Progress, resumable
from decision.support.storage import replacing
from decision.support.values import Json, digest

if TYPE_CHECKING:
    from decision.scorers.heads import StateReader

logger = logging.getLogger(__name__)

_SHARD = 4096  # Texts that are saved together. An interruption costs no more.
# A decoder's state is taken where it would answer, so it needs a question. This one serves all of the user's.
_GIST = Choice(instructions="What is this about?", criteria=["this", "that"])


class VectorStore:
    def __init__(self, folder: Path, options: ModelOptions, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._place = folder / WORK_FOLDER / "vectors" / digest([options.name, options.revision])[:12]
        self._rows: dict[str, Vectors] = {}
        for shard in sorted(self._place.glob("*.npz")):
            # One that is damaged is computed again.
            with suppress(BadZipFile, ValueError, EOFError, KeyError), np.load(shard) as stored:
                self._rows.update(zip(stored["keys"].tolist(), stored["vectors"].astype(np.float32), strict=True))

    def features(self, sheet: Sheet, texts: Sequence[int] | None = None) -> Features:
        """Of some or all of the sheet's texts."""
        keys, chosen = sheet.texts.keys, range(len(sheet.texts)) if texts is None else texts
        examples = {name: each.examples() for name, each in sheet.texts.questions.items()}
        states: dict[str, Json] = {Wording.key(text): text for each in examples.values() for text, _ in each}
        states |= {keys[at]: sheet.case(at).request.state for at in chosen if not sheet.texts.blank[at]}
        if not states:
            raise InputError(f"{sheet.like.name}: no row has any text. Name its column with --state-column.")
        if not states.keys() <= self._rows.keys():
            self._embed(states)
        nothing = np.zeros(max(map(len, self._rows.values())), np.float32)

        def stacked(wanted: Sequence[str]) -> Vectors:
            rows = [self._rows.get(key, nothing) for key in wanted]
            return np.array(rows, np.float32).reshape(len(rows), len(nothing))

        placed = {
            name: (stacked([Wording.key(text) for text, _ in each]), np.array([at for _, at in each], np.intp))
            for name, each in examples.items()
        }
        return Features.of(stacked([keys[at] for at in chosen]), placed)

    def _embed(self, states: Mapping[str, Json]) -> None:
        from decision.loading.engines import local
        from decision.scorers.heads import StateReader

        with closing(local.plan_in_torch(self._options, "labelling").open()) as scorer:
            reader, weights = StateReader.of(scorer), digest(scorer.provenance.weights)[:12]
            if stale := [each for each in self._place.glob("*.npz") if not each.name.startswith(weights)]:
                self._rows.clear()
                for each in stale:
                    each.unlink()
            missing = [key for key in states if key not in self._rows]
            said: set[str] = set()
            with self._progress(f"Reading with {self._options.name.rpartition('/')[2]}") as report, resumable():
                for start in range(0, len(missing), _SHARD):
                    keys, found = missing[start : start + _SHARD], list[Hidden | DecisionError]()
                    for at in range(0, len(keys), step := max(reader.rows_at_once, 1)):
                        report(start + at, len(missing))
                        found += _read(reader, [states[key] for key in keys[at : at + step]])
                    self._save(weights, keys, self._stacked(found, said))

    def _stacked(self, found: Sequence[Hidden | DecisionError], said: set[str]) -> Vectors:
        """A text that cannot be read gets zeros. Each kind of trouble is ``said`` once."""
        widths = [each.states.shape[1] for each in found if isinstance(each, Hidden)]
        if not (widths or self._rows):
            raise next(each for each in found if isinstance(each, DecisionError))
        vectors = np.zeros((len(found), widths[0] if widths else len(next(iter(self._rows.values())))), np.float32)
        notes: dict[str, str] = {}
        for row, each in enumerate(found):
            if isinstance(each, Hidden):
                vectors[row] = each.states[0]
                notes |= {warning.code: warning.message for warning in each.warnings}
            else:
                notes["failed"] = f"{each} Such rows go to the person."
        for code in notes.keys() - said:
            logger.warning("%s", notes[code])
        said |= notes.keys()
        return unit(vectors)

    def _save(self, weights: str, keys: list[str], vectors: Vectors) -> None:
        halves, packed = vectors.astype(np.float16), io.BytesIO()
        np.savez(packed, keys=np.array(keys), vectors=halves)
        with replacing(self._place / f"{weights}-{digest(keys)[:12]}.npz") as scratch:
            scratch.write_bytes(packed.getbuffer())
        self._rows.update(zip(keys, halves.astype(np.float32), strict=True))


def _read(reader: "StateReader", states: Sequence[Json]) -> list[Hidden | DecisionError]:
    layer = reader.layers.pooled or math.ceil(0.75 * reader.layers.depth)
    return reader.read([(Request(state, {"gist": _GIST}), _GIST, layer) for state in states])
