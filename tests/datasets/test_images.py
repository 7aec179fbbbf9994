"""Images in tables and in JSONL."""

import base64
import json
import logging
import tracemalloc

import pytest

from decision import InputError
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.datasets.predictions import read_predictions
from tests.support.pictures import filled

RED, BLUE = filled("red"), filled("blue")
QUESTIONS = {"colour": {"criteria": ["red", "blue"]}}


@pytest.fixture
def read(tmp_path):
    """Reads a file in another folder than the current one."""
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/r.png").write_bytes(RED)
    (tmp_path / "photos/b.png").write_bytes(BLUE)
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))

    def read(name, content=None, **options):
        if content is not None:
            text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
            (tmp_path / name).write_text(text)
        return read_dataset(str(tmp_path / name), DataOptions(questions=str(tmp_path / "q.json"), **options))

    return read


def seen(dataset):
    return [(case.request.state, [image.data() for image in case.request.images]) for case in dataset.cases]


def test_an_image_column_is_found_and_read_from_the_files_folder(read):
    dataset = read(
        "a.csv", "text,Photo,colour\nit came late,photos/r.png,red\nno photo here,,red\n, photos/b.png ,blue\n"
    )
    assert seen(dataset) == [("it came late", [RED]), ("no photo here", []), ("", [BLUE])]
    assert not dataset.cases[0].slices


def test_a_table_of_images_needs_no_text_and_takes_no_leftover_column_for_it(read, caplog):
    caplog.set_level(logging.INFO, "decision")
    assert seen(read("a.csv", "file_name,camera,colour\nphotos/r.png,north,red\n")) == [("", [RED])]
    assert "such as 'camera', pass --state-column" in caplog.text
    assert seen(read("a.csv", state_columns=("camera",), image_columns=("file_name",))) == [("north", [RED])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "file,text\nphotos/r.png,late\n"),
        ("a.csv", "word,image\nlate,\n"),
        ("a.csv", "text,image,photo\nlate,nginx:1.25,yes\n"),
        ("a.jsonl", [{"text": "late", "images": ["https://example.invalid/a.png"]}]),
        ("a.jsonl", [{"state": "late", "assets": 120_000}, {"state": "late", "assets": {"cash": {"usd": 1}}}]),
    ],
)
def test_a_table_of_text_is_not_taken_for_one_of_images(read, name, content):
    assert all(each == ("late", []) for each in seen(read(name, content)))


@pytest.mark.parametrize("gap", ["", "N/A", "-"])
def test_a_photo_below_many_rows_without_one_is_still_read(read, gap):
    table = "text,Photo 1\n" + f"late,{gap}\n" * 300 + "last,photos\\r.png\n"
    assert seen(read("a.csv", table))[-2:] == [("late", []), ("last", [RED])]


def test_a_path_leaves_the_files_folder_only_in_a_column_that_the_user_named(read, tmp_path):
    (tmp_path / "fetched").mkdir()
    for path in ("../photos/r.png", tmp_path / "photos/r.png"):
        for name, content in (("a.csv", f"image\n{path}\n"), ("a.jsonl", [{"state": "", "images": [str(path)]}])):
            with pytest.raises(InputError, match=r"is outside .*--image-column"):
                read(f"fetched/{name}", content)
        assert seen(read("fetched/a.csv", image_columns=("image",))) == [("", [RED])]
    assert seen(read("a.csv", f"image\n{path}\n")) == [("", [RED])]


def test_answers_without_ids_are_not_matched_to_other_photos(read, tmp_path):
    (tmp_path / "r.png").write_bytes(BLUE)
    paths = ["photos/r.png", "r.png"]
    answers = {"colour": {"probabilities": {"red": 1, "blue": 0}}}
    lines = [{"id": f"row-{n}", "row": {"photo": path}, "answers": answers} for n, path in enumerate(paths, 1)]
    (file := tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert len(read_predictions(str(file), read("a.csv", "\n".join(["photo", *paths]))).by_case) == 2
    with pytest.raises(InputError, match="answers another image"):
        read_predictions(str(file), read("a.csv", "\n".join(["photo", *paths[::-1]])))


def test_flags_name_several_columns_or_none(read):
    table = 'text,front,back,colour\nit came late,photos/r.png,"[""photos/b.png"", ""photos/r.png""]",red\n'
    assert seen(read("a.csv", table)) == [("it came late", [])]
    assert seen(read("a.csv", image_columns=("back", "front"))) == [("it came late", [BLUE, RED, RED])]
    assert seen(read("b.csv", "text,image\nit came late,gone.png\n", image_columns=("none",))) == [("it came late", [])]


def test_urls_are_never_fetched(read, caplog):
    assert seen(read("a.csv", "text,image\nit came late,https://example.invalid/a.png\n")) == [("it came late", [])]
    assert "'image' holds URLs" in caplog.text
    with pytest.raises(InputError, match=r"a\.csv:2: images\.0: .*never fetched"):
        read("a.csv", image_columns=("image",))


def test_a_missing_image_names_its_row_and_file(read):
    with pytest.raises(InputError, match=r"a\.csv:3: images\.0: .*gone\.png.*no such file"):
        read("a.csv", "image,colour\nphotos/r.png,red\nphotos/gone.png,red\n")


def test_jsonl_rows_hold_paths_base64_or_assets(read):
    inline = base64.b64encode(BLUE).decode()
    rows = [
        {"state": "<image> or <image>", "questions": QUESTIONS, "images": ["photos/r.png", inline]},
        {"state": "", "questions": QUESTIONS, "image": f"data:image/png;base64,{inline}"},
        {"state": "see P", "questions": QUESTIONS, "assets": {"P": {"data_base64": inline}}},
    ]
    assert seen(read("a.jsonl", rows)) == [("<image> or <image>", [RED, BLUE]), ("", [BLUE]), ("see <image>", [BLUE])]


def test_an_image_after_many_rows_without_one_is_still_read(read):
    rows = [{"state": f"text {n}"} for n in range(300)] + [{"state": "last", "photos": ["photos/r.png"]}]
    assert seen(read("a.jsonl", rows))[-1] == ("last", [RED])


def test_parquet_holds_images_as_the_hub_stores_them(read, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    large = BLUE + bytes(5_000_000)
    cells = [{"bytes": RED, "path": "x.png"}, {"bytes": large, "path": None}, {"bytes": None, "path": "photos/b.png"}]
    pq.write_table(pa.table({"image": cells, "colour": ["red", "blue", "blue"]}), tmp_path / "a.parquet")
    assert seen(read("a.parquet")) == [("", [RED]), ("", [large]), ("", [BLUE])]


def test_parquet_is_read_a_few_photos_at_a_time(tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    from decision.datasets.formats import arrow

    monkeypatch.setattr(arrow, "_GROUP_BYTES", 2**18)
    table = pa.table({"image": [bytes([n]) * 2**16 for n in range(200)]})
    pq.write_table(table, tmp_path / "a.parquet")
    with (tmp_path / "a.parquet").open("rb") as file:
        for rows in (arrow.read_parquet(file, "a"), arrow.read_batches("a", table.schema, table.to_batches())):
            tracemalloc.start()
            count, peak = sum(1 for _ in rows.records), tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert count == 200
            assert peak < table.nbytes / 3


def test_the_datas_hash_follows_an_images_content_and_not_its_name(read, tmp_path):
    first = read("a.csv", "image,colour\nphotos/r.png,red\n").content_hash
    (tmp_path / "copy.png").write_bytes(RED)
    assert read("b.csv", "image,colour\ncopy.png,red\n").content_hash == first
    (tmp_path / "photos/r.png").write_bytes(BLUE)
    assert read("a.csv").content_hash != first
