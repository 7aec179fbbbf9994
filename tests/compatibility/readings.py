"""What the commands make of a folder of stored files, which must be the current folder."""

import json
import shutil
import tempfile
from contextlib import chdir

from typer.testing import CliRunner

from decision.cli.main import app
from decision.core.calibration import Calibration
from decision.loading.adapter_folder import Training
from decision.runs.run import RunInfo
from decision.support.storage import format_of

LATEST = max(map(format_of, (RunInfo, Calibration, Training)))
DATA = "tickets.csv --questions questions.json"
ASK = "ask billing --questions questions.json --device cpu"
HEADS = "--device cpu --precision float32 --model model --adapter heads"
COMMANDS = {
    "run": "report run --out report.md",
    "run, calibrated again": "calibrate run --max-error 0.9 --out again.json",
    "run, compared": "compare run heads/holdout",
    "run and latency, gated": "gate run --calibration calibration.json --min-automated 0 --latency latency.json "
    "--max-p95-ms 1e6",
    "calibration": f"{ASK} --precision float32 --model model --calibration calibration.json --max-error 0.9",
    "calibration's rows": f"eval {DATA} --precision float32 --model model --calibration calibration.json --limit 3",
    "heads": f"{ASK} --precision float32 --model model --adapter heads --max-error 0.9",
    "lora": f"{ASK} --precision float32 --model model --adapter lora",
    "int8": f"{ASK} --model int8",
    "fp8": f"{ASK} --precision float32 --model fp8",
    "batch progress": f"batch {DATA} --model model --out answers.jsonl",
    # From format 2.
    "recipe, on a table": f"eval {DATA} --state-column text --state-column subject {HEADS}",
    "recipe, on a request": f"ask --request request.json {HEADS} --max-error 0.9",
    "heads, as a model": "ask billing --device cpu --precision float32 --model heads --max-error 0.9",
    "lora, as a model": "ask billing --device cpu --precision float32 --model lora",
    "fine-tuned, as a model": "ask refund --model tuned",
    "clusters, as a model": "ask refund --model clustered",
    "clusters, exported": "ask refund --model clustered-export",
    "near copies of training rows": f"eval shouted.csv --questions questions.json {HEADS}",
}
# They differ from one run to the next.
VARYING = {"seconds", "throughput", "created", "provenance"}


def flat(value, path=""):
    """Every number, switch and null in a JSON value, by its path. Of text, whose wording may change, only the type."""
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else list(enumerate(value))[:3]
        members = (flat(item, f"{path}.{key}") for key, item in items if key not in VARYING)
        return {at: leaf for member in members for at, leaf in member.items()}
    return {path[1:]: type(value).__name__ if isinstance(value, str | dict | list) else value}


def reading(command):
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(".", copy, dirs_exist_ok=True)
        with chdir(copy):
            result = CliRunner().invoke(app, [*command.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return flat(json.loads(result.stdout))
