"""Runs made from numbers that a test chooses, with no model."""

from dataclasses import replace

import numpy as np

from decision.core.provenance import Provenance
from decision.core.questions import Choice
from decision.core.scores import Scores
from decision.datasets.cases import Gold
from decision.runs.blocks import Block, Decision, make_blocks
from decision.runs.run import Run, RunCase, RunInfo, Source
from decision.support.values import digest


def run_of(decisions, cases=None, **info):
    if cases is None:
        cases = numbered_cases(1 + max((each.case for each in decisions), default=-1))
    defaults = {"provenance": Provenance(model="made-up", weights="0" * 32), "data": Source(name="made-up.jsonl")}
    return Run(RunInfo(**{**defaults, "expected": len(decisions), **info}), tuple(cases), make_blocks(decisions))


def numbered_cases(count, groups=None):
    return [
        RunCase(f"row-{at}", digest(f"state {at}"), None if groups is None else str(groups[at]), {}, f"state {at}")
        for at in range(count)
    ]


def run_from_logits(logits, gold, *, question=None, name="team", groups=None, failed=(), **info):
    """One question. ``gold`` holds option indices, Gold objects or None; ``failed`` holds row numbers."""
    question = question or Choice(instructions="Which?", criteria=[f"option {at}" for at in range(len(logits[0]))])
    failed = set(failed)
    decisions = [
        Decision(
            at,
            name,
            question,
            "the model failed." if at in failed else Scores(np.asarray(row, np.float64)),
            label if label is None or isinstance(label, Gold) else Gold(int(label)),
        )
        for at, (row, label) in enumerate(zip(logits, gold, strict=True))
    ]
    return run_of(decisions, numbered_cases(len(decisions), groups), **info)


def calibrated_logits(rows, options, seed=0, spread=2.0):
    """Logits, and gold drawn from their own softmax."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, spread, (rows, options))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def run_of_tags(p, true, multi, *, name="tags", failed=(), **info):
    """One multi, from [rows, tags] probabilities of yes and labels."""
    cases = [replace(case, wholes={name: multi}) for case in numbered_cases(len(p))]
    p = np.array(p, np.float64)
    p[list(failed)] = np.nan
    results = ["the model failed." if at in failed else None for at in range(len(p))]
    blocks = [
        Block.of(
            part, question, Scores(np.log([yes, 1 - yes]).T), range(len(p)), [Gold(int(not x)) for x in own], results
        )
        for (part, question), yes, own in zip(multi.named_parts(name).items(), p.T, np.transpose(true), strict=True)
    ]
    return replace(run_of([], cases, **{"expected": p.size, **info}), blocks=tuple(blocks))
