"""What people do to the files, and that no label is lost."""

import json
from pathlib import Path

import openpyxl
import pytest

from decision.support import storage
from decision.support.storage import claimed
from tests.support.person import TOPICS, Person, save_rows, texts_of
from tests.support.tables import csv_text, load_table, save, save_table


def as_table(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def labels_kept():
    ledger = json.loads(Path("work/labelling/ledger.json").read_text())
    return {each["text"]: each["value"] for each in ledger["labels"]}


@pytest.mark.parametrize("suffix", ["tsv", "xlsx", "jsonl", "json", "parquet"])
def test_each_file_has_the_sheets_format(cli, suffix):
    person = Person(cli, texts_of(TOPICS, 300) | {"=1+1 charged\r\ncafé": "billing"}, f"sheet.{suffix}")
    person.truth |= {
        f"{lead}=1+1 charged{end}café": "billing" for lead in ("", "'") for end in ("\n", "\r\n", "_x000D_\n")
    }
    assert person.run()["to_label"].endswith(suffix)
    rows = person.finish()
    assert person.status["finished"].endswith(f"finished.{suffix}")
    assert [row["id"] for row in rows] == [f"t{at}" for at in range(301)]
    assert person.errors(rows, "person") == (0, len(person.asked))
    assert person.errors(rows, "model")[1] == 301 - len(person.asked) > 0


def test_a_workbook_has_drop_down_lists_and_comes_back_as_it_went_in(cli):
    person = Person(cli, texts_of(TOPICS, 100), "sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    book.active.insert_rows(1)
    book.active["A1"] = "Tickets in March"
    book.create_sheet("notes")["A1"] = "=1+1"
    book.save("sheet.xlsx")
    book = openpyxl.load_workbook(person.run()["to_label"])
    (rule,) = book.active.data_validations.dataValidation
    assert (rule.type, str(rule.sqref)) == ("list", f"D2:D{book.active.max_row}")
    name, _, cells = rule.formula1.partition("!")
    assert [cell.value for (cell,) in book[name][cells.replace("$", "")]] == [*TOPICS, "none", "skip"]
    for row in book.active.iter_rows(min_row=2):
        row[3].value = person.truth[row[1].value]
    book.save(person.status["to_label"])
    assert person.run()["labelled"] == book.active.max_row - 1
    while person.run()["stage"] != "done":
        person.fill()
    book = openpyxl.load_workbook("work/finished.xlsx")
    assert [book.active[cell].value for cell in ("A1", "C2", "D2")] == [
        "Tickets in March",
        "topic_final",
        "topic_source",
    ]
    assert book["notes"]["A1"].value == "=1+1"
    book.active["C3"] = "none"
    book.save("work/finished.xlsx")
    assert person.run()["questions"][0]["by_person"]["none"] == 1


SAVINGS = {
    "sorted": lambda path, rows: save_rows(path, sorted(rows, key=lambda row: row["topic"])),
    "semicolons in UTF-16": lambda path, rows: save(path, csv_text(as_table(rows), delimiter=";").encode("utf-16")),
    "as a workbook": lambda path, rows: save_rows(path.with_suffix(".xlsx"), rows),
    "under another name": lambda path, rows: save_rows(path.with_name("mine.csv"), rows),
    "in capitals": lambda path, rows: save_rows(
        path, [{k.upper(): f"{v} ".upper() for k, v in r.items()} for r in rows]
    ),
    "without the text": lambda path, rows: save_rows(path, [{**row, "text": ""} for row in rows]),
    "without the number": lambda path, rows: save_rows(path, [{"text": r["text"], "topic": r["topic"]} for r in rows]),
    "with notes": lambda path, rows: save_rows(path, [{"note": "seen", **row} for row in rows]),
}


@pytest.mark.parametrize("how", SAVINGS)
def test_a_file_as_people_save_it_gives_the_same_labels(person, how):
    path = Path(person.run()["to_label"])
    rows = [row | person.labels(row["text"]) for row in load_table(path)]
    SAVINGS[how](path, rows)
    assert person.run()["to_label"] != str(path)
    assert person.status["questions"][0]["by_person"] == {
        label: sum(row["topic"] == label for row in rows) for label in TOPICS
    }


def test_a_half_filled_file_teaches_and_can_be_finished_later(person):
    path = person.run()["to_label"]
    rows = person.fill(edit=lambda rows: rows[:20] + [row | {"topic": ""} for row in rows[20:]])
    assert person.run()["labelled"] == 20
    save_rows(path, rows[15:])  # A filtered copy.
    assert person.run()["labelled"] == len(rows)


def test_a_misspelt_label_gets_its_cell_and_the_others_are_kept(cli, person):
    person.run()
    rows = person.fill(edit=lambda rows: [*rows[:2], rows[2] | {"topic": "biling"}, *rows[3:]])
    result = cli(*person.command())
    assert result.exit_code == 2
    assert (
        "round-001.csv:4 (cell D4): label 'biling' is not an option of 'topic'. Did you mean 'billing'?"
        in result.stderr
    )
    assert len(labels_kept()) == len(rows) - 1
    assert cli(*person.command()).exit_code == 2
    person.fill()
    assert person.run()["labelled"] == len(rows)


def test_columns_that_were_sorted_apart_are_refused(cli, person):
    person.run()
    person.fill(
        edit=lambda rows: [
            r | {"decision_row": s["decision_row"]} for r, s in zip(rows, rows[1:] + rows[:1], strict=True)
        ]
    )
    result = cli(*person.command())
    assert (result.exit_code, labels_kept()) == (2, {})
    assert "Were some columns sorted without the others?" in result.stderr


def test_a_label_is_corrected_in_any_file_and_a_stale_one_undoes_nothing(person):
    first = person.run()["to_label"]
    rows = person.fill()
    finished = person.finish()
    by_model = next(row["text"] for row in finished if row["topic_source"] == "model")
    changes = {rows[0]["text"]: "none", by_model: "none"}
    save_rows(
        "work/finished.csv", [row | {"topic_final": changes.get(row["text"], row["topic_final"])} for row in finished]
    )
    person.finish()
    save_rows(first, [rows[0], rows[1] | {"topic": "none"}, rows[2] | {"topic": ""}])
    finals = {row["text"]: (row["topic_final"], row["topic_source"]) for row in person.finish()}
    assert [finals[text] for text in (*changes, rows[1]["text"])] == [("none", "person")] * 3
    assert finals[rows[2]["text"]] == (rows[2]["topic"], "person")


def test_a_label_that_the_sheet_gains_wins(person):
    person.run()
    text = person.fill()[0]["text"]
    person.run()
    save_table("sheet.csv", [["text", "topic"], *([each, "none" * (each == text)] for each in reversed(person.truth))])
    assert [row["topic_final"] for row in person.finish() if row["text"] == text] == ["none"]
    assert person.asked.total() == len(person.asked)


@pytest.mark.parametrize("word", ["", "skip"])
def test_rows_that_stay_blank_end_without_an_answer(person, word):
    hard = set(list(person.truth)[::40])
    rows = person.finish(edit=lambda rows: [row | {"topic": word} if row["text"] in hard else row for row in rows])
    blank = {row["text"] for row in rows if not row["topic_final"]}
    assert blank == hard & person.asked.keys() != set()
    assert (person.status["unanswered"], max(person.asked.values()) <= 3) == (len(blank), True)
    assert {row["topic_source"] for row in rows if row["text"] in blank} == {""}
    save_rows("work/finished.csv", [row | {"topic_final": person.truth[row["text"]]} for row in rows])
    assert person.run()["unanswered"] == 0


def test_a_second_copy_of_the_command_is_refused(cli, person):
    with claimed(Path("work")):
        result = cli(*person.command())
    assert (result.exit_code, "another process is at work on it" in result.stderr) == (2, True)


def test_a_kill_at_any_write_loses_nothing(cli, person, monkeypatch):
    """Every file is put in place by one rename, so a kill falls before or after one of those."""

    class Killed(BaseException):
        pass

    undisturbed, replace, renames = person.finish(), Path.replace, []

    def dying(scratch, path):
        renames.append(path)
        if "work" in path.parts and len(renames) == moment:
            raise Killed
        return replace(scratch, path)

    Path("work").rename("undisturbed")
    monkeypatch.setattr(storage.Path, "replace", dying)
    kills, person.status = 0, {"stage": None}
    while person.status["stage"] != "done":
        for moment in range(1, 30):  # noqa: B007
            renames.clear()
            try:
                person.run()
                break
            except Killed:
                kills += 1
        if person.status["to_label"]:
            person.fill()
    assert kills > 8
    assert load_table("work/finished.csv") == undisturbed
