"""A precision or recall asked of one option, as in ``spam=yes:0.99``. Imported for ``--help``, so it stays light."""

from typing import TYPE_CHECKING

from decision.support.errors import InputError, quote, suggest

if TYPE_CHECKING:
    from decision.runs.run import Run

METAVAR = "Q=OPTION:X"


def parse_targets(given: object) -> dict[str, float]:
    """From one text or a list of them: each share, by its ``Q=OPTION``."""
    found: dict[str, float] = {}
    for text in given if isinstance(given, list | tuple) else [given]:
        subject, _, number = text.rpartition(":") if isinstance(text, str) else ("", "", "")
        try:
            share = float(number)
        except ValueError:
            subject = ""
        if "=" not in subject:
            raise InputError(f"expected QUESTION=OPTION:X, such as spam=yes:0.99, not {quote(text)}.")
        if not 0 <= share <= 1:
            raise InputError(f"{quote(text)} must end in a fraction, such as 0.9 for 90%.")
        if found.setdefault(subject.strip(), share) != share:
            raise InputError(f"{quote(subject)} is given twice. Keep one.")
    return found


def find_option(run: "Run", subject: str) -> dict[int, int]:
    """For each block that ``Q=OPTION`` names, the option's or the tag's index. It is spelled as a label may be."""
    from decision.core.questions import Choice
    from decision.datasets.labels import Labels
    from decision.runs.set_blocks import SetBlock

    names = dict.fromkeys(block.name for block in run.blocks)
    # A name or an option may hold an equals sign too.
    splits = [(subject[:at].strip(), subject[at + 1 :].strip()) for at, sign in enumerate(subject) if sign == "="]
    name, option = next((each for each in splits if each[0] in names), splits[0])
    if name not in names:
        raise InputError(f"the run has no question {quote(name)}. {suggest(name, names)}")
    found, fault = {}, InputError(f"{quote(subject)} names no option. Put one after the equals sign.")
    for index, block in enumerate(run.blocks):
        if block.name != name:
            continue
        question = Choice(criteria=block.question.tags) if isinstance(block, SetBlock) else block.question
        try:
            if gold := Labels(name, question).gold(option):
                found[index] = gold.option
        except InputError as error:  # Another wording under this name may have the option.
            fault = InputError(error.message.removeprefix("label "))
    if not found:
        raise fault
    return found
