"""The prompt formats, by the name that ``--prompt`` takes."""

from decision.core.errors import InputError, quote, suggest
from decision.core.formats.plain import Plain
from decision.core.formats.question_first import QuestionFirst
from decision.core.formats.startlux import StartLux
from decision.core.prompts import PromptFormat

FORMATS: dict[str, PromptFormat] = {each.name: each for each in (StartLux(), Plain(), QuestionFirst())}


def find_format(name: str) -> PromptFormat:
    if name not in FORMATS:
        raise InputError(f"{quote(name)} is not a prompt format. {suggest(name, ['auto', *FORMATS])}")
    return FORMATS[name]
