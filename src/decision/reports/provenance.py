"""Where a report's numbers came from."""

from decision.core.provenance import Provenance
from decision.runs.run import RunInfo, Source

NO_TEXTS_KEPT = "No texts are shown, because the run keeps none, as with --no-text. Look the rows up by their ids."


def model_facts(provenance: Provenance) -> list[tuple[str, str]]:
    runtime = provenance.backend, provenance.device, provenance.precision
    prompt = provenance.prompt and f"{provenance.prompt}, version {provenance.prompt_version}"
    facts = {
        "Model": provenance.model + ("" if provenance.verified else " (unverified: its weights were not seen)"),
        "Hub commit": provenance.commit,
        "Weights hash": provenance.weights,
        "Quantisation": provenance.quantization,
        "Adapter": provenance.adapter,
        "Cascade": provenance.cascade and str(provenance.cascade),
        "Prompt format": prompt,
        "Rotations": prompt and str(provenance.rotations),
        "Letters' prior": "subtracted" if provenance.prior_debias else None,
        "Backend": ", ".join(filter(None, runtime)),
    }
    return [(name, value) for name, value in facts.items() if value]


def run_facts(info: RunInfo) -> list[tuple[str, str]]:
    in_force = [f"{kind} {value:.3g}" for kind, value in info.temperatures.by_type.items()]
    if info.temperatures.by_question:
        in_force.append(f"{len(info.temperatures.by_question)} by question")
    return [
        *model_facts(info.provenance),
        ("Temperatures", ", ".join(in_force) or ("each model's own" if info.provenance.cascade else "none")),
        ("Data", ", ".join([info.data.name, *data_notes(info.data)])),
        *([("Data hash", info.data.hash)] if info.data.hash else []),
        ("Created", info.created),
    ]


def data_notes(source: Source) -> list[str]:
    notes = [f"a partial {source.suite} suite"] if source.partial else []
    if source.sampled_from:
        notes.append(f"sampled from {source.sampled_from:,}")
    return notes
