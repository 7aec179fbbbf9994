"""A quantisation study's verdict, its reason and its rule, in sentences."""

from decision.quantize.findings import Study
from decision.quantize.verdict import Loss, Verdict
from decision.reports.comparison import points
from decision.reports.numbers import counted, percent, percent_range
from decision.reports.render import Finding, Tone
from decision.support.errors import quote

_WORDS: dict[Verdict, str] = {"safe": "Safe", "not_safe": "Not safe", "too_few_rows": "Too few rows to tell"}
_TONES: dict[Verdict, Tone] = {"safe": "good", "not_safe": "bad", "too_few_rows": "warn"}


def verdict_findings(study: Study) -> list[Finding]:
    return [Finding(verdict_sentence(study), _TONES[study.verdict]), Finding(f"The rule: {rule(study)}")]


def verdict_sentence(study: Study) -> str:
    return f"{_WORDS[study.verdict]}: {reason(study)}"


def reason(study: Study) -> str:
    if one_sided := study.failed - study.failed_in_both:
        return f"{counted(one_sided, 'decision')} failed in only one of the precisions."
    if not study.agrees_enough:
        return f"{percent(study.answered_alike)} of the answers agree, and --min-agreement is {study.min_agreement}."
    loss, limit = study.loss, _points(study.loss.limit)
    found = _measured(loss)
    if loss.verdict == "safe":
        return f"{found}, so on rows like these {study.recipe} loses at most {limit} of accuracy."
    if loss.verdict == "not_safe":
        remedy = "" if loss.labelled else " Labels may show that the true loss is smaller."
        return f"{found}, and at most {limit} may be lost.{remedy}"
    if loss.enough:
        remedy = f"It takes about {loss.enough:,} decisions, if they go as well"
    else:
        remedy = "Add labelled rows" if loss.labelled else "Add labels, since a changed answer need not be a worse one"
    return f"{found}, so a loss of more than {limit} is neither shown nor ruled out. {remedy}."


def rule(study: Study) -> str:
    limit = _points(study.loss.limit)
    if study.loss.labelled:
        unsafe = "the interval shows a loss and the measured one is larger than that"
    else:
        unsafe = "all of the interval is beyond that. Without labels, every changed answer counts as lost"
    alone = " A question that clearly loses more by itself is not safe either." if study.loss.question else ""
    return (
        f"safe if the whole 95% interval is within a loss of {limit} (--max-accuracy-drop {study.loss.limit:g}), "
        f"and not safe if {unsafe}.{alone}"
    )


def _points(share: float) -> str:
    return f"{100 * share:g} point{'' if f'{100 * share:g}' == '1' else 's'}"


def _measured(loss: Loss) -> str:
    about = f"on {quote(loss.question)} alone, " if loss.question else ""
    interval = "interval" if loss.question else "95% interval"
    if not loss.labelled:
        changed = f"{round(loss.drop * loss.decisions):,} of {counted(loss.decisions, 'answer')} changed"
        return f"{about}{changed} ({interval} {percent_range(loss.interval)})"
    way = f"{'fell' if loss.drop > 0 else 'rose'} {abs(100 * loss.drop):.1f} points" if loss.drop else "stayed the same"
    ends = f"{points(-loss.interval.high)} to {points(-loss.interval.low)}"
    return f"{about}accuracy {way} over {counted(loss.decisions, 'decision')} ({interval} {ends})"
