import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from decision.datasets import suites
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.evaluate.selection import select_cases
from decision.support.errors import InputError
from tests.support.data import outside_data
from tests.support.tables import QUESTIONS, meaning, save, save_table


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """A folder that a loopback server offers in place of JevBench's repository, with its hashes pinned."""
    folder = tmp_path / "upstream"
    folder.mkdir()
    for tier in suites.JEVBENCH_SHA256:
        rows = [
            {"id": f"{tier[0]}{index}", "state": "s", "question": {"type": "noul"}, "expected": "no"}
            for index in range(suites.SUITE_ROWS[f"jevbench:{tier}"])
        ]
        content = save(folder / f"{tier}.jsonl", rows).read_bytes()
        monkeypatch.setitem(suites.JEVBENCH_SHA256, tier, hashlib.sha256(content).hexdigest())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(suites, "JEVBENCH_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DECISION_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


@pytest.fixture
def offline_hub(tmp_path, monkeypatch):
    import datasets
    import huggingface_hub

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hub-cache")
    return datasets


def test_a_suite_is_downloaded_once_and_then_read_from_the_cache(upstream):
    whole = read_dataset("jevbench", DataOptions())
    assert (whole.name, whole.suite, whole.partial, len(whole.cases)) == ("jevbench", "jevbench", False, 231)
    (upstream / "hard.jsonl").unlink()
    hard = read_dataset("jevbench:hard", DataOptions())
    assert (hard.partial, len(hard.cases), hard.cases[0].slices) == (False, 111, {"tier": "hard"})


def test_a_damaged_cache_is_downloaded_again(upstream, tmp_path):
    read_dataset("jevbench:easy", DataOptions())
    save(next((tmp_path / "cache").rglob("easy.jsonl")), "{}")
    assert len(read_dataset("jevbench:easy", DataOptions()).cases) == 48


def test_a_file_with_another_hash_is_refused_and_not_cached(upstream, tmp_path):
    save(upstream / "easy.jsonl", "{}")
    for options in (DataOptions(), DataOptions(data_dir=upstream)):
        with pytest.raises(InputError, match="SHA-256"):
            read_dataset("jevbench:easy", options)
    assert not list((tmp_path / "cache").rglob("*.jsonl"))


def test_a_failed_download_says_which_file_to_put_where(upstream):
    content = (upstream / "easy.jsonl").read_bytes()
    (upstream / "easy.jsonl").unlink()
    with pytest.raises(InputError, match=r"easy\.jsonl: status 404") as caught:
        read_dataset("jevbench:easy", DataOptions())
    named = Path(str(caught.value).partition("Save it as ")[2].partition(", or")[0])
    named.parent.mkdir(parents=True)
    save(named, content)
    assert len(read_dataset("jevbench:easy", DataOptions()).cases) == 48


def test_a_local_copy_that_lacks_a_tier_is_partial_and_matches_the_real_pins(caplog):
    dataset = read_dataset("jevbench", DataOptions(data_dir=outside_data("jevbench")))
    assert (len(dataset.cases), dataset.partial) == (120, True)
    assert "no hard.jsonl" in caplog.text


def test_typed_decisions_is_read_from_a_local_parquet_folder(tmp_path):
    (tmp_path / "all").mkdir()
    gold = json.dumps({"refund": {"label": "true", "probabilities": {"true": 0.9, "false": 0.1}}})
    rows = [[f"c{index}", "w", '{"a": 1}', json.dumps(QUESTIONS), gold] for index in range(400)]
    for split in ("test", "train"):
        header = ["id", "workflow", "state", "questions", "gold"]
        save_table(tmp_path / "all" / f"{split}-00000-of-00001.parquet", [header, *rows])
    test = read_dataset("typed-decisions", DataOptions(data_dir=tmp_path))
    assert (test.suite, test.partial, meaning(test)[0]) == (
        "typed-decisions",
        False,
        ("c0", {"a": 1}, {"refund": "yes"}),
    )
    assert read_dataset("typed-decisions:train", DataOptions(data_dir=tmp_path)).partial


def test_a_hub_data_sets_class_numbers_become_their_names(tmp_path, offline_hub):
    features = offline_hub.Features(
        text=offline_hub.Value("string"), label=offline_hub.ClassLabel(names=["sales", "billing"])
    )
    for split, labels in {"train": [0, 0], "test": [1, -1]}.items():
        rows = offline_hub.Dataset.from_dict({"text": [split] * 2, "label": labels}, features=features)
        rows.to_parquet(tmp_path / "copy" / f"{split}.parquet")
    questions = str(save(tmp_path / "q.json", json.dumps({"team": QUESTIONS["team"]})))
    options = DataOptions(questions=questions, data_dir=tmp_path / "copy")
    assert meaning(read_dataset("hf:a/b", options)) == [("row-1", "test", {"team": "billing"}), ("row-2", "test", {})]
    assert meaning(read_dataset("hf:a/b:train", options))[0] == ("row-1", "train", {"team": "sales"})
    with pytest.raises(InputError, match=r"no split 'tset'. Did you mean 'test'"):
        read_dataset("hf:a/b:tset", options)


def test_a_hub_csvs_text_stays_text(tmp_path, offline_hub):
    (tmp_path / "copy").mkdir()
    save(tmp_path / "copy" / "test.csv", "id,text,region\n00417,hello,NA\n")
    questions = str(save(tmp_path / "q.json", '{"region": {"criteria": ["EU", "NA"]}}'))
    dataset = read_dataset("hf:a/b", DataOptions(questions=questions, data_dir=tmp_path / "copy"))
    assert meaning(dataset) == [("00417", "hello", {"region": "NA"})]


def test_offline_the_error_says_how_to_bring_a_copy(offline_hub, monkeypatch):
    def unreachable(*arguments, **keywords):
        raise ConnectionError(f"no route for {arguments} at {keywords['revision']}")

    monkeypatch.setattr(offline_hub, "load_dataset", unreachable)
    with pytest.raises(InputError, match=r"(?s)'LocalLLaMA/typed-decisions', 'all'\) at f7a2487e.*--data-dir DIR"):
        read_dataset("typed-decisions", DataOptions())


@pytest.mark.parametrize(("source", "message"), [("jevbench:esy", "'jevbench:easy'"), ("hf:name", "hf:OWNER/NAME")])
def test_a_mistyped_name_is_corrected(source, message):
    with pytest.raises(InputError, match=message):
        read_dataset(source, DataOptions())


@pytest.mark.parametrize("as_classes", [True, False])
def test_withheld_labels_are_called_that_and_a_split_with_labels_is_named(tmp_path, offline_hub, as_classes):
    kind = offline_hub.ClassLabel(names=["sales", "billing"]) if as_classes else offline_hub.Value("int64")
    features = offline_hub.Features(text=offline_hub.Value("string"), label=kind)
    for split, labels in {"validation": [0, 1], "test": [-1, -1]}.items():
        rows = offline_hub.Dataset.from_dict({"text": [split] * 2, "label": labels}, features=features)
        rows.to_parquet(tmp_path / "copy" / f"{split}.parquet")
    questions = str(save(tmp_path / "q.json", json.dumps({"team": QUESTIONS["team"]})))
    dataset = read_dataset("hf:a/b", DataOptions(questions=questions, data_dir=tmp_path / "copy"))
    with pytest.raises(InputError, match=r"the split 'test' are withheld\. Read hf:a/b:validation"):
        select_cases(dataset)
    assert len(select_cases(dataset, unlabelled=True).cases) == 2
