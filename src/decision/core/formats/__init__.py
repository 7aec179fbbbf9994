"""The prompt formats, by the name that ``--prompt`` takes. ``loading/options.py`` lists the same names."""

from decision.core.formats.basal import Basal
from decision.core.formats.plain import Plain
from decision.core.formats.question_first import QuestionFirst
from decision.core.formats.smolvlm import SmolVlm
from decision.core.formats.startlux import StartLux
from decision.core.prompts import PromptFormat

_EVERY: tuple[PromptFormat, ...] = (StartLux(), Plain(), QuestionFirst(), SmolVlm(), Basal(1), Basal(2))
FORMATS = {each.name: each for each in _EVERY}
