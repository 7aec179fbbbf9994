"""Drawing automated rows at random, and writing them for a person to label."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from decision.core.compound.multi import Multi
from decision.core.questions import Question
from decision.datasets.formats.delimited import encode_rows
from decision.datasets.labels import Labels
from decision.datasets.rows import cell_json
from decision.monitor.labels import Labelled, key_of, labelled_questions
from decision.monitor.promises import Promises
from decision.monitor.record import AuditRecord, DrawnAnswer, DrawnRow, Sample, stamp_of
from decision.monitor.rows import Row
from decision.support.errors import InputError, quote
from decision.support.storage import require_room
from decision.support.values import digest

logger = logging.getLogger(__name__)

CODE_COLUMN = "decision_audit"

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")


def check_sample_place(out: Path) -> None:
    if out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"--out: {quote(out.name)} names no format. End it in one of {', '.join(_SUFFIXES)}.")
    if out.exists():
        raise InputError(f"--out: {out} exists and may hold labels, so it was left alone. Name a new file.")
    require_room(out)


def label_name(name: str, answer: DrawnAnswer) -> str:
    """The column, or the outcome, that has this answer's label. A tag's is its multi's."""
    return name if answer.tag is None else name.removesuffix(f".{answer.tag}")


def _promised(row: Row, promises: Promises) -> Iterator[tuple[str, Labelled, DrawnAnswer]]:
    """The row's answers that were automated under one of the promises."""
    for name, question in labelled_questions(row.questions).items():
        keys: dict[str | None, str] = {None: key_of(question)}
        if isinstance(question, Multi):
            keys |= {tag: key_of(part) for tag, part in zip(question.tags, question.parts, strict=True)}
        elif question.whole and question.whole.own_max_error not in (None, promises.level):
            continue
        for tag, key in keys.items():
            reply = row.replies[key]
            about = promises.about(reply.name, question, tag) if reply.automated else ()
            if any(each.option in (None, reply.option) for each in about):
                own = name if tag is None else f"{name}.{tag}"
                yield own, question, DrawnAnswer(question=keys[None], tag=tag, option=reply.option)


def draw(record: AuditRecord, rows: Sequence[Row], count: int, promises: Promises) -> list[tuple[DrawnRow, Row]]:
    """Add a sample of automated rows that were never drawn before to the record."""
    stamp, level = stamp_of(promises.calibration), promises.level
    earlier = [each for each in record.samples if (each.calibration, each.max_error) == (stamp, level)]
    automated = [row for row in rows if row.max_error == level and any(_promised(row, promises))]
    # The letter keeps a spreadsheet from taking a code for a number.
    by_code = {f"r{digest([stamp, level, row.identity])[:16]}": row for row in automated}
    fresh = by_code.keys() - {row.code for sample in earlier for row in sample.rows}
    under = "under a precision" if level is None else f"at --max-error {level:g}"
    if not automated:
        remedy = "An audit tests an error level or a precision. decision calibrate shows which are certified"
        raise InputError(f"--sample: no row is automated {under}. {remedy}, and a server needs --max-error too.")
    if not fresh:
        raise InputError(
            f"--sample: each of the {len(by_code):,} rows automated {under} was drawn before. Give new rows."
        )
    if len(fresh) < count:
        logger.warning("of the rows automated %s, only %s had not been drawn before.", under, f"{len(fresh):,}")

    def rank(code: str) -> tuple[bool, str]:
        """A log grows, and what it gained since the last sample goes first. Then a hash orders them at random.

        It is another for each sample, or the copies of a frequent text would be used up by the first.
        """
        row = by_code[code]
        is_old = bool(earlier and row.decision and row.time and row.time.timestamp() < earlier[-1].drawn)
        return is_old, digest([code, len(earlier)])

    chosen = []
    for code in sorted(fresh, key=rank)[:count]:
        row, answers = by_code[code], {}
        for name, question, answer in _promised(row, promises):
            answers[name] = answer
            record.questions.setdefault(answer.question, question.to_wire())
        chosen.append((DrawnRow(code=code, decision=row.decision, answers=answers), row))
    drawn = [each for each, _ in chosen]
    record.samples.append(Sample(calibration=stamp, max_error=level, drawn=time.time(), rows=drawn))
    return chosen


def _choices(name: str, question: Question) -> list[str]:
    labels = Labels(name, question)
    return [*map(labels.text, range(len(question.options))), *(["none"] if labels.says_none("none") else [])]


def write_sample(path: Path, suffix: str, chosen: Sequence[tuple[DrawnRow, Row]]) -> None:
    """With a blank column for each question, and nothing of the model's answers."""
    names = dict.fromkeys(label_name(*answer) for drawn, _ in chosen for answer in drawn.answers.items())
    taken = {CODE_COLUMN, *names}
    shown = {key: f"state_{key}" if key in taken else key for _, row in chosen for key in row.cells}
    header = [*shown.values(), *names, CODE_COLUMN]
    table = [[*map(row.cells.get, shown), *[None] * len(names), drawn.code] for drawn, row in chosen]
    if suffix == ".xlsx":
        from decision.datasets.formats.workbook_writer import write_workbook

        asked = {name: each for _, row in chosen for name, each in labelled_questions(row.questions).items()}
        lists = {
            header.index(name): _choices(name, each) for name in names if not isinstance(each := asked[name], Multi)
        }
        write_workbook(path, header, table, lists)
    elif suffix == ".jsonl":
        lines = (json.dumps(cell_json(dict(zip(header, cells, strict=True))), ensure_ascii=False) for cells in table)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
    else:
        path.write_bytes(encode_rows([header, *table], "\t" if suffix == ".tsv" else ","))
