import io
import sys

import pytest

from decision.datasets.options import DataOptions
from decision.datasets.records import open_rows
from decision.support.errors import InputError
from tests.support.tables import csv_text, save

TEXTS = {
    "cp1250": ["Prosím o vrácení peněz, děkuji", "Paczka nie dotarła, proszę o pomoc"],
    "cp1251": ["С меня дважды списали деньги", "Ні", "Приложение не запускается"],
    "cp866": ["С меня дважды списали деньги", "Приложение не запускается"],
    "cp932": ["二重に請求されました", "ソフトの表示がおかしい", "ポイント①が消えた"],  # With \ and | as second bytes.
    "gb18030": ["联通", "我被重复扣款了两次", "应用程序无法打开，请帮忙"],  # The first is also valid UTF-8.
    "cp949": ["두 번 청구되었습니다", "앱이 열리지 않습니다"],
    "cp1253": ["Χρεώθηκα δύο φορές", "Η εφαρμογή δεν ανοίγει"],
    "cp1252": ["Größe stimmt nicht", "Où est ma commande ?"],
}
PLAIN = ["My parcel has not arrived yet"] * 3000  # More than is read at a time.


def table_of(texts, **dialect):
    return csv_text([["id", "text"], *enumerate(texts)], **dialect)


def texts_in(source, **options):
    with open_rows(source, options=DataOptions(**options)) as rows:
        return [record.error or record.fields["text"] for record in rows.records]


@pytest.mark.parametrize("encoding", TEXTS)
@pytest.mark.parametrize("before", [[], PLAIN], ids=["at once", "far down"])
def test_a_code_page_is_detected_and_named(tmp_path, caplog, encoding, before):
    texts = before + TEXTS[encoding]
    assert texts_in(save(tmp_path / "t.csv", table_of(texts, delimiter="|").encode(encoding))) == texts
    assert f"read as {encoding}, as in " in caplog.text


@pytest.mark.parametrize("text", ["It’s broken", "£20", "naïve", "è rotto", "½ price", "20°C", "Citroën", "a\xa0b"])
def test_one_western_character_stays_western(tmp_path, text):
    assert texts_in(save(tmp_path / "t.csv", table_of([text]).encode("cp1252"))) == [text]


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251"])
@pytest.mark.parametrize("mark", ["utf-8", "utf-8-sig"])
def test_a_row_that_another_program_added_garbles_no_other(tmp_path, encoding, mark):
    first, added = ["café", "Приложение не запускается"], TEXTS[encoding][0]
    content = table_of(first).encode(mark) + f"9,{added}\n".encode(encoding)
    assert texts_in(save(tmp_path / "t.csv", content)) == [*first, added]


def test_gbk_is_not_taken_for_damaged_utf8(tmp_path):
    texts = ["我被重复扣款了", "登录时应用崩溃"]
    assert texts_in(save(tmp_path / "t.csv", table_of(texts).encode("gbk"))) == texts


def test_a_character_cut_in_two_fails_only_its_row(tmp_path):
    good, cut = texts_in(save(tmp_path / "t.csv", table_of(["Jiří", "Děkuji, Jiří"]).encode().replace(b'\xad"', b'"')))
    assert good == "Jiří"
    assert "t.csv:3: the text is not valid UTF-8" in str(cut)


@pytest.mark.parametrize("text", ['<meta charset="koi8-r"> é', "a\0b\x1b[0m", "~{ab~} +AGE-"])
def test_nothing_in_a_cell_makes_utf8_another_encoding(tmp_path, text):
    assert texts_in(save(tmp_path / "t.csv", table_of([text]))) == [text]


def test_a_pipe_is_read_though_its_first_accent_comes_late(monkeypatch):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    texts = PLAIN + TEXTS["cp1250"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe(table_of(texts).encode("cp1250")))))
    assert texts_in("-") == texts


def test_a_named_encoding_is_obeyed_without_a_warning(tmp_path, caplog):
    path = save(tmp_path / "t.csv", table_of(["Łódź"]).encode("cp852"))
    assert texts_in(path, encoding="CP852") == ["Łódź"]
    assert not caplog.text
    assert "not valid UTF-8" in str(texts_in(path, encoding="utf8")[0])


@pytest.mark.parametrize("name", ["klingon", "base64", "utf\0"])
def test_an_unknown_encoding_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"--encoding: .* is not a text encoding"):
        texts_in(save(tmp_path / "t.csv", table_of(["a"])), encoding=name)
