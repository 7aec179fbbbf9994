"""The prompt formats, by the name that ``--prompt`` takes. ``loading/options.py`` lists the same names."""

from decision.core.formats.plain import Plain
from decision.core.formats.question_first import QuestionFirst
from decision.core.formats.startlux import StartLux
from decision.core.prompts import PromptFormat

FORMATS: dict[str, PromptFormat] = {each.name: each for each in (StartLux(), Plain(), QuestionFirst())}
