"""What the report of ``train`` says of heads that were made without labels."""

from decision.reports.numbers import counted, percent
from decision.reports.render import Finding, Table
from decision.reports.render.text import excerpt
from decision.support.errors import quote
from decision.train.results import Clusters

_DOMINANT = 0.6  # Of the rows.
_OPTIONS_SHOWN = 10


def cluster_findings(clusters: Clusters, *, is_measured: bool) -> list[Finding]:
    rows = sum(clusters.trained.values())
    changed = f"Clustering changed {percent(clusters.changed / rows)} of the answers to its {counted(rows, 'row')}."
    remedy = "Label 100 random rows and train again: they are held out, and judge it against the untrained model."
    found = [Finding(changed) if is_measured else Finding(f"{changed} No label shows if that helps. {remedy}", "warn")]
    largest = max(clusters.zero_shot, key=clusters.zero_shot.__getitem__)
    before, after = clusters.zero_shot[largest] / rows, clusters.trained[largest] / rows
    if before >= _DOMINANT and after < before - 0.05:
        change = f"{quote(largest)} went from {percent(before)} of the rows to {percent(after)}."
        found.append(Finding(f"{change} Rare options can split one that has most rows, and be wrong.", "warn"))
    return found


def cluster_table(clusters: Clusters) -> Table:
    before, after = clusters.zero_shot, clusters.trained
    moved = sorted(after, key=lambda option: -abs(after[option] - before[option]))[:_OPTIONS_SHOWN]
    rows = [[excerpt(option, 60), f"{before[option]:,}", f"{after[option]:,}"] for option in moved]
    which = "each option" if len(moved) == len(after) else f"the {len(moved)} options that changed most"
    return Table(["Option", "Zero-shot", "Clusters"], rows, caption=f"The rows without a label that {which} got.")
