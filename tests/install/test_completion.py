import shutil

import pytest

COMPLETED = {
    "decision cal": "decision calibrate",
    "decision --vers": "decision --version",
    "decision eval --overw": "decision eval --overwrite",
    "decision ask --precision bf": "decision ask --precision bf16",
    "decision ask --request req": "decision ask --request request.json",
    "decision eval tick": "decision eval tickets.csv",
    "decision eval tickets.csv --questions data/q": "decision eval tickets.csv --questions data/questions.yaml",
    "decision calibrate dat": "decision calibrate data/",
    "decision ask --model dat": "decision ask --model data/",
}


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_tab_completes_commands_flags_and_files_in_a_new_bash(installed, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("request.json", "tickets.csv", "data/questions.yaml"):
        (tmp_path / name).touch()
    installed("bash", "-c", "decision --install-completion && true")  # Alone, it would replace the shell.
    # Tab, then Ctrl-A to put "echo" before the line.
    keys = "".join(f"{typed}\t\x01echo \n" for typed in COMPLETED)
    lines = installed("bash", "-i", stdin=keys).stdout.splitlines()
    assert [line for line in lines if line.startswith("decision")] == list(COMPLETED.values())
