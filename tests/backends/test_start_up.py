"""What is kept between starts gives what transformers gives, and is never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from jinja2.sandbox import SecurityError
from transformers import AutoTokenizer, ByT5Tokenizer

from decision import load
from decision.backends import parsed
from decision.backends.checkpoint import Checkpoint, Context
from decision.backends.parsed import original
from decision.backends.pytorch.fast.architecture import describe
from decision.backends.pytorch.quantized import kept as kept_layers
from decision.backends.text.rendering import compiled
from decision.backends.text.stored import StoredTokenizer
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.formats import FORMATS
from decision.core.questions import Noul
from decision.loading.checkpoints.hub import fetch_settings
from decision.loading.options import STARTER_MODEL
from decision.support import cache
from tests.support.models import CHAT_TEMPLATE, SMOL, byte_tokenizer, copy_model, edit_json, tiny_model

ROOMY = Context(4096, 4096)
QUESTIONS = {"q": Noul(instructions="Is it late?")}
STATES = ["Late again.", "  aaaaaaa ......  \n\n", "é 東京 {}</s><|im_end|><think>", "<b>'x' & \"y\"</b>"]
PROMPTS = [FORMATS["startlux"].render(state, Noul(), Noul().options) for state in STATES]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DECISION_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def opened(folder):
    return Checkpoint("m", Path(folder), {}, ())


def assert_same_tokens(folder):
    theirs = PromptTokenizer(AutoTokenizer.from_pretrained(folder), ROOMY)
    for _ in range(2):
        ours = PromptTokenizer.load(opened(folder), ROOMY)
        assert ours.encode(PROMPTS) == theirs.encode(PROMPTS)
        assert ours.template.source == theirs.template.source
    return ours.vocabulary


def test_a_second_start_imports_neither_transformers_nor_the_compiler_and_answers_the_same():
    cases = [(str(tiny_model(f)), p) for f in ("llama", "qwen3_5", "t5") for p in ("float32", "int8")]
    deciders = [load(model, precision=precision) for model, precision in cases]
    expected = [(each.decide(STATES[2], QUESTIONS).answers, each.scorer.provenance) for each in deciders]
    program = f"""
import sys
from decision import Noul, load
deciders = [load(model, precision=precision) for model, precision in {cases!r}]
print(ascii([(d.decide({STATES[2]!a}, {{"q": Noul(instructions="Is it late?")}}).answers, d.scorer.provenance) for d in deciders]))
print([name for name in ("transformers", "torchao", "torch._dynamo", "sympy") if name in sys.modules])
"""  # noqa: E501
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == [ascii(expected), "[]"]


@pytest.mark.real_model
@pytest.mark.parametrize("model", [STARTER_MODEL, SMOL])
def test_published_tokenizers_come_back_the_same_in_every_byte(model):
    kept = assert_same_tokens(fetch_settings(model, None, with_code=False))
    assert isinstance(kept, StoredTokenizer)
    assert kept.backend_tokenizer.to_str() == original(kept).backend_tokenizer.to_str()


@pytest.mark.parametrize(
    ("start", "is_kept"),
    [
        ("{% set s = namespace(n=0) %}{% for m in messages %}{% set s.n = 1 %}{% break %}{% endfor %}{{ s.n }}", True),
        ("  {% if strftime_now is defined and tools is none %}\n{{ eos_token }}{% endif %}\n", True),
        ("{{ messages | tojson(indent=1) }}{{ dict(a=1) }}", True),
        ("{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}", True),
        ("{% generation %}a{% endgeneration %}", False),
    ],
)  # fmt: skip
def test_templates_render_as_in_transformers_or_are_left_to_it(tmp_path, start, is_kept):
    byte_tokenizer(start + CHAT_TEMPLATE).save_pretrained(tmp_path)
    assert isinstance(assert_same_tokens(tmp_path), StoredTokenizer) == is_kept


@pytest.mark.parametrize(
    "template",
    ["{{ dict.__globals__.x }}", "{{ namespace(_a=1) }}", "{% set n = namespace() %}{% set n.__class__ = 1 %}"],
)
def test_a_template_reaches_nothing_private(template):
    with pytest.raises(SecurityError):
        compiled(template).render()


def test_a_tokenizer_in_python_is_left_to_transformers(tmp_path):
    ByT5Tokenizer().save_pretrained(tmp_path)
    assert isinstance(assert_same_tokens(tmp_path), ByT5Tokenizer)


def test_a_changed_file_is_read_again_even_with_its_size_and_time_unchanged(tmp_path):
    folder = copy_model(tmp_path / "model")
    assert_same_tokens(folder)
    template = folder / "chat_template.jinja"
    before = template.stat()
    template.write_text(CHAT_TEMPLATE.replace("assistant", "ASSISTANT"))
    os.utime(template, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "ASSISTANT" in assert_same_tokens(folder).chat_template
    edit_json(folder / "tokenizer_config.json", split_special_tokens=True)
    assert assert_same_tokens(folder).backend_tokenizer.encode_special_tokens
    for epsilon in (0.1, 0.2):
        edit_json(folder / "config.json", rms_norm_eps=epsilon)
        assert opened(folder).stored_config().rms_norm_eps == epsilon


def test_another_release_of_transformers_reads_again(tmp_path, monkeypatch):
    assert [parsed.kept(tmp_path, (), lambda made=made: made) for made in (b"old", b"new")] == [b"old", b"old"]
    monkeypatch.setattr(parsed, "_versions", lambda: ["9", "9"])
    assert parsed.kept(tmp_path, (), lambda: b"new") == b"new"


@pytest.mark.parametrize("family", ["llama", "qwen3_5", "gemma4"])
def test_a_stored_config_has_the_same_attributes_and_layers(family):
    checkpoint = opened(tiny_model(family))
    theirs, ours = checkpoint.parsed_config(), [checkpoint.stored_config() for _ in range(2)][1]
    assert describe(ours) == describe(theirs)
    assert ours.get_text_config().to_dict() == theirs.get_text_config().to_dict()
    assert not hasattr(ours, "relative_attention_num_buckets")


SHELF = cache.Shelf("things", 250)


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b"?" + b[1:], lambda b: bytes(len(b))])
def test_a_damaged_entry_is_missing(damage):
    SHELF.keep("a", b"value")
    assert SHELF.recall("a") == b"value"
    (SHELF.folder / "a").write_bytes(damage((SHELF.folder / "a").read_bytes()))
    assert SHELF.recall("a") is None


def test_the_entries_used_longest_ago_go_first():
    for age, key in enumerate("abc"):
        SHELF.keep(key, bytes(100))
        os.utime(SHELF.folder / key, (age, age))
    SHELF.recall("a")
    SHELF.tidy(40)
    assert sorted(path.name for path in SHELF.folder.iterdir()) == ["a", "c"]


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_rounded_layers_are_kept_for_their_own_weights_alone(tmp_path, own_cache, monkeypatch, precision):
    def answers(folder):
        return load(folder, precision=precision).decide("Late.", QUESTIONS).answers

    folder, other = copy_model(tmp_path / "model"), tiny_model(seed=1)
    expected, of_other = answers(folder), answers(other)
    monkeypatch.setattr(kept_layers, "_FEWEST_WEIGHTS", 0)
    assert answers(folder) == expected
    first, *_ = entries = list(own_cache.glob("rounded/*"))
    first.write_bytes(bytes(first.stat().st_size))
    files = [path.stat().st_ino for path in entries]
    assert answers(folder) == expected
    assert [path for path, file in zip(entries, files, strict=True) if path.stat().st_ino != file] == [first]
    shutil.copyfile(other / "model.safetensors", folder / "model.safetensors")
    assert answers(folder) == of_other != expected


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_a_loaded_model_outlives_a_change_to_a_local_folder(tmp_path, family):
    folder = copy_model(tmp_path / "model", family)
    decider = load(folder, precision="float32", deterministic=True)
    expected, weights = decider.decide("Late.", QUESTIONS), folder / "model.safetensors"
    weights.write_bytes(bytes(weights.stat().st_size))
    assert decider.decide("Late.", QUESTIONS) == expected


def test_a_cache_that_cannot_be_written_changes_no_answer(own_cache, monkeypatch):
    def answers():
        return load(tiny_model()).decide("Late.", QUESTIONS).answers

    def disk_full(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    expected = answers()
    for fault in [(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6)), (Path, "write_bytes", disk_full)]:
        shutil.rmtree(own_cache)
        with monkeypatch.context() as patch:
            patch.setattr(*fault)
            assert answers() == expected
        assert not list(own_cache.glob("parsed/*"))
    shutil.rmtree(own_cache)
    own_cache.touch()  # No folder can be made there, even by root.
    assert answers() == expected
