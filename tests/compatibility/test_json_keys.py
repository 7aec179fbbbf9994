"""The ``--json`` keys of the commands whose figures no stored file fixes. Keys are added here, and never removed."""

from pathlib import Path

import pytest

from tests.compatibility.readings import DATA, reading

TIMING = (
    "mean_ms p50_ms p95_ms p99_ms too_few_samples samples warmup failed error tokens_per_request tokens_per_second "
    "requests_per_second"
)
AGREEMENT = "decisions agreement flips mean_kl max_probability_change"
# By command, and then by the place in its output.
PROMISED = {
    "check model --device cpu": {"": "ok model checks", "checks.0.": "name status detail remedy"},
    "latency --model model --device cpu --timed 2 --warmup 0": {
        "": f"format {TIMING} samples_ms cold_start_ms load_ms first_request_ms sweeps url request_hash budget_seconds",
        "machine.": "host device kernels peak_host_bytes peak_device_bytes",
        "workloads.0.": f"name {TIMING}",
    },
    f"quantize model --int8 --data {DATA} --limit 2": {
        "": f"format recipe emulated hardware passed failed {AGREEMENT} answered_alike agreement_interval "
        "clear_agreement speedup saved comparison verdict verdict_reason verdict_rule",
        "accuracy_drop.": "limit labelled decisions drop interval question enough",
        "agreement_by_margin.0.": "low high agreement",
        "batching_noise.before.": AGREEMENT,
        "batching_noise.after.": AGREEMENT,
        "layers.": "converted skipped bf16_bytes converted_bytes reasons",
        **dict.fromkeys(("weight_bytes.", "peak_memory_bytes.", "decisions_per_second.", "runs."), "before after"),
    },
    f"train {DATA} --model model --out new": {
        "": "format method adapter holdout training_rows holdout_rows validations seed data",
        "questions.0.": "name training_rows judged_on trained zero_shot tfidf labels_lacking head curve",
    },
}


@pytest.mark.parametrize("command", PROMISED, ids=lambda command: command.split()[0])
def test_every_promised_key_is_printed(monkeypatch, command):
    monkeypatch.chdir(Path(__file__).with_name("format-1"))
    printed = [f"{path}." for path in reading(command)]
    promised = [place + key for place, keys in PROMISED[command].items() for key in keys.split()]
    assert [key for key in promised if not any(path.startswith(f"{key}.") for path in printed)] == []
