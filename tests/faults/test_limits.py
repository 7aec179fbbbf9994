"""Input far past each limit is refused by a process that has too little memory and CPU time to take it all in."""

import json
import sys
import zipfile
from pathlib import Path

import PIL.Image
import pytest

from decision.backends.text.tokenizer import PromptTokenizer
from decision.support import limits
from tests.support.data import ROOT
from tests.support.models import tiny_model
from tests.support.process import run
from tests.support.tables import save, save_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")

CAPS = {"RLIMIT_DATA": 400 * 2**20, "RLIMIT_CPU": 30}
NOUL = {"type": "noul"}


def giant(name, before, filler):
    """512 MiB on one line."""
    with Path(name).open("wb") as file:
        file.write(before)
        file.writelines([filler * 2**20] * 512)
    return ["batch", name, "--questions", "q.json", "--out", "-"]


def request(body):
    return ["ask", "--request", save("request.json", body if isinstance(body, str) else json.dumps(body))]


def aliases():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    return ["ask", "x", "--questions", save("q.yaml", "\n".join(lines))]


def workbook():
    book = zipfile.ZipFile(save_table("t.xlsx"), "a", zipfile.ZIP_DEFLATED, compresslevel=1)
    with book, book.open("xl/worksheets/sheet2.xml", "w") as sheet:
        sheet.writelines([b" " * 2**20] * 513)
    return ["eval", "t.xlsx", "--questions", "q.json"]


def picture():
    PIL.Image.new("1", (20_000, 20_000)).save("wide.png")
    return ["ask", "x", "--noul", "q=Is it?", "--image", "wide.png"]


CASES = {
    "jsonl line": (lambda: giant("t.jsonl", b'{"state": "a"}\n{"state": "', b"x"), "16 MiB"),
    "csv row": (lambda: giant("t.csv", b"id,text\n1,a\n2,", b"x"), "16 MiB"),
    "request file": (lambda: ["ask", "--request", giant("t.json", b'{"state": "', b"x")[1]], "16 MiB"),
    "nesting": (lambda: request('{"state": ' + "[" * 5_000_000), "64 levels"),
    "options": (lambda: request({"state": "", "questions": {"q": {"criteria": [*range(10**6)]}}}), "4,096"),
    "questions": (lambda: request({"state": "", "questions": dict.fromkeys(range(10**5), NOUL)}), "1,024"),
    "aliases": (aliases, "200,000"),
    "workbook": (workbook, "512 MiB"),
    "pixels": (picture, "pixels"),
}


@pytest.mark.parametrize("name", CASES)
def test_refused_under_a_memory_cap(tmp_path, name):
    command, limit = CASES[name]
    try:
        result = run(*command(), limits=CAPS)
    finally:
        for path in tmp_path.glob("t.*"):
            path.unlink()
    assert result.returncode in (1, 2), result.stderr
    assert limit in result.stderr


def test_a_state_far_past_the_context_is_refused_by_its_characters_and_so_never_tokenized(cli, monkeypatch):
    lengths, encode = [], PromptTokenizer._encode

    def measured(self, texts, *rest):
        lengths.extend(map(len, texts))
        return encode(self, texts, *rest)

    monkeypatch.setattr(PromptTokenizer, "_encode", measured)
    result = cli(*request({"state": "word " * 30_000, "questions": {"q": NOUL}}), "--model", tiny_model())
    assert result.exit_code == 2
    assert "characters, and the model reads at most 8,192 tokens" in result.stderr
    assert max(lengths) < 1000  # The prompts that find the label tokens.


# The words around each limit in docs/limits.md. Many limits have the same value, so a bare number would prove nothing.
STATED_AS = {
    "DEFAULT_CONTEXT_TOKENS": "states no context | {} tokens",
    "MAX_ACTIONS": "(tags.md#costs) | {}, and",
    "MAX_AUDIO_SECONDS": "(media.md#audio) | {} seconds",
    "MAX_CHARACTERS_PER_TOKEN": "over {} characters for each of its tokens",
    "MAX_CHUNK": "{} in a list",
    "MAX_EDITED_SHEET_BYTES": "(batch.md#workbooks), unpacked | {} MiB",
    "MAX_ENCODER_TOKENS": "reads it in windows | {} tokens",
    "MAX_IMAGES": "Images and audio clips in a request | {} |",
    "MAX_IMAGE_BYTES": "(media.md) | {} MiB",
    "MAX_IMAGE_PIXELS": " {} pixels",
    "MAX_IMAGE_RATIO": "long side of {} times",
    "MAX_LABELLED_ROWS": "(labelling.md) | {} |",
    "MAX_LEVELS": "Levels in a score | {} |",
    "MAX_NESTING": "Nesting of JSON | {} levels",
    "MAX_OPTIONS": "Options in a choice | {} |",
    "MAX_OUTCOMES": "takes at most {} outcomes",
    "MAX_QUESTIONS": "Questions in a request | {} |",
    "MAX_RECORD_BYTES": "object that wraps the rows | {} MiB",
    "MAX_REPLY_BYTES": "reply | {} MiB",
    "MAX_REQUEST_CHARACTERS": "prompts that repeat it | {} |",
    "MAX_ROTATIONS": "Rotations | {} |",
    "MAX_SCORED_TAGS": "| {} under `iou`",
    "MAX_SHORTLIST": "{} in the final choice",
    "MAX_SLICE_VALUES": "`--slice` | {} |",
    "MAX_TABLE_NAMES": "writes as a table | {}.",
    "MAX_WORKBOOK_BYTES": "unpacked | {} MiB",
    "MAX_YAML_VALUES": "aliases written out | {} |",
}


def test_the_docs_state_every_limit_in_its_own_row():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    assert set(filter(str.isupper, vars(limits))) == set(STATED_AS), "each limit needs a line in STATED_AS"
    for name, words in STATED_AS.items():
        value = getattr(limits, name) / (2**20 if name.endswith("BYTES") else 1)
        assert words.format(f"{value:,.15g}") in page, name
