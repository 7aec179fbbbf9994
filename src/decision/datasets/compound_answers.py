"""Another program's answers to a multi, an act or a rank, as answers to their parts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from decision.core.compound.rank import Rank
from decision.core.questions import Question
from decision.core.scores import Floats
from decision.datasets.rows import cell_text
from decision.support.errors import InputError, quote


def part_answer(wires: Mapping[str, Any], name: str, question: Question) -> object:
    """From the answers by name. Only probabilities are read: the question's own rules give the set or the action."""
    whole = wires.get(name.removesuffix(question.suffix))
    if not (question.whole and isinstance(whole, dict) and whole.get("type") in (None, question.whole.type)):
        return wires.get(name)
    given = whole.get("probabilities")
    if not question.suffix:
        return {**whole, "type": None}
    if isinstance(given, tuple):  # PackedNumbers
        given = dict(zip(given[0], np.frombuffer(given[1]).tolist(), strict=True))
    return {"noul": given.get(question.suffix[1:])} if isinstance(given, dict) else {}


def ranked_places(wire: object, name: str, rank: Rank) -> Floats:
    """[candidates]: how many are listed above each. Those that are left out tie for last."""
    if not isinstance(ranking := wire.get("ranking") if isinstance(wire, dict) else None, list) or not ranking:
        raise InputError(f"the prediction has no ranking for {quote(name)}.")
    places = {cell_text(each.get("key") if isinstance(each, dict) else each): at for at, each in enumerate(ranking)}
    if len(places) < len(ranking) or not places.keys() <= set(rank.keys):
        raise InputError(f"the ranking for {quote(name)} repeats a key, or has one that is no candidate's.")
    return np.array([places.get(key, len(places)) for key in rank.keys], np.float64)
