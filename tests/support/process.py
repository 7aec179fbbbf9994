"""The real command in a process of its own, with the keyword scorer in place of a model, so that it starts quickly."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start(*arguments, wrapper=(), limits=None, env=None, **streams):
    """``limits`` maps the names of ``resource``'s limits to values. A state with HOLD in it waits for a signal."""
    settings = {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])), **(env or {})}
    return subprocess.Popen(
        [*wrapper, sys.executable, "-m", "tests.support.process", repr(limits or {}), *map(str, arguments)],
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "OPENBLAS_NUM_THREADS": "1"} | settings,
        text=True,
        **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def finish(process):
    stdout, stderr = process.communicate(timeout=120)
    assert "Traceback" not in (stderr or ""), stderr
    assert "Exception ignored" not in (stderr or ""), stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*arguments, **settings):
    return finish(start(*arguments, **settings))


def held(*arguments):
    """A process that has got as far as the state with HOLD in it."""
    process = start(*arguments, env={"HOLD": "1"})
    assert process.stdout.readline() == "holding\n", finish(process).stderr
    return process


def _main():
    import ast
    import resource
    import signal

    from decision.cli.main import main
    from decision.loading import plan
    from tests.support.scorers import KeywordScorer, engine_of

    class Scorer(KeywordScorer):
        def score(self, requests):
            if os.environ.get("HOLD") and any("HOLD" in str(request.state) for request in requests):
                print("holding", flush=True)
                time.sleep(120)
            return super().score(requests)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs inherit it as ignored.
    for name, value in ast.literal_eval(sys.argv.pop(1)).items():
        resource.setrlimit(getattr(resource, name), (value, value))
    if "--model" not in sys.argv:
        plan.engine_for = lambda options: engine_of(Scorer())
    main()


if __name__ == "__main__":
    _main()
