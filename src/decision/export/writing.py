"""Writing the files of an exported folder."""

import shutil
from pathlib import Path

from decision.backends.sentence.graph.builder import Graph
from decision.core.calibration import Calibration, write_calibration
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.scores import Temperatures
from decision.export.readouts import Readouts, whole_graph
from decision.loading.calibrations import FILE_NAME as CALIBRATION_FILE
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.export_folder import (
    GRAPH_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    Export,
    ExportedQuestion,
    TextReading,
    content_hashes,
)
from decision.loading.options import EXPORT_FILE
from decision.scorers.heads import Head
from decision.support.storage import faults_naming, require_room, write_text


def write_export(
    folder: Path,
    model: EncoderModel,
    source: Decider,
    readouts: Readouts,
    provenance: Provenance,
    calibration: Calibration | None,
) -> Export:
    """``provenance`` is that of the folder's own scores, for which ``calibration`` must have been made."""
    info, tokenizer, spec = source.scorer.info, model.tokenizer, model.spec
    temperatures = calibration.in_force if calibration else Temperatures()
    _write_graph(folder, whole_graph(model, readouts, temperatures, int8=provenance.quantization is not None))
    write_text(folder / TOKENIZER_FILE, tokenizer.control.aliased_tokenizer.to_str())
    for path in model.checkpoint.companion_files():
        if path.name.startswith(("LICENSE", "NOTICE")):
            shutil.copyfile(path, folder / path.name)
    if calibration:
        write_calibration(folder / CALIBRATION_FILE, calibration)
    export = Export(
        provenance=provenance,
        calibrated=calibration is not None,
        questions={
            name: ExportedQuestion.of(each.question, calibration, has_head=isinstance(each.by, Head))
            for name, each in readouts.items()
        },
        state_recipe=source.state_recipe,
        text=TextReading(
            prompt=spec.prompt,
            prompt_tokens=tokenizer.prompt_tokens,
            lower_case=spec.lower_case,
            start=tokenizer.start,
            end=tokenizer.end,
            window=spec.window,
        ),
        files=content_hashes(folder),
        trained_on=tuple(sorted(info.trained_on)),
        heads_only_rank=info.heads_only_rank,
    )
    write_text(folder / EXPORT_FILE, export.model_dump_json(indent=1) + "\n")
    return export


def _write_graph(folder: Path, graph: Graph) -> None:
    require_room(folder, sum(array.nbytes for array in graph.weights.values()))
    with faults_naming(folder / WEIGHTS_FILE), (folder / WEIGHTS_FILE).open("wb") as file:
        for name, offset in graph.offsets().items():
            file.seek(offset)
            file.write(graph.weights[name].data)
        (folder / GRAPH_FILE).write_bytes(graph.serialized(WEIGHTS_FILE))
