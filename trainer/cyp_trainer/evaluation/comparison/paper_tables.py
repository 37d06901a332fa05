"""The paper's Tables 3 and 5, and those that say which differences are real."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Estimate, Judge, Table
from cyp_trainer.evaluation.comparison.findings import Finding, Measures, verdict
from cyp_trainer.evaluation.comparison.methods import DEFAULT, OTHER_VARIANTS, SIDES, Outcome, variant
from cyp_trainer.evaluation.judge import LABELS
from cyp_trainer.paper.settings import Loss

HOLDS = ("holds", "the reverse holds")
_TABLE_3 = ("precision@1", "map", "rgcy@1", "rmse")
_TABLE_5 = ("precision@1", "precision@5", "map", "rgcy@1", "rgcy@5", "rmse")


def _figures(
    title: str,
    heads: Sequence[str],
    rows: Mapping[tuple[str, ...], str],
    keys: Sequence[str],
    measures: Measures,
    note: str = "",
) -> Table:
    """`rows` maps the leading cells of each row to its method."""
    cells: list[list[str | Estimate]] = [
        [*lead, *(measures[name][key] for key in keys)] for lead, name in rows.items() if name in measures
    ]
    return Table(title, [*heads, *(LABELS[key] for key in keys)], cells, note)


def methods(contenders: Mapping[str, str], measures: Measures) -> Table:
    rows: dict[tuple[str, ...], str] = {(shown,): name for shown, name in contenders.items()}
    note = f"CYP is the paper's model as `--preset paper` fits it: {contenders['CYP']}. "
    note += "The @5 measures count only queries with more than five lists."
    return _figures("Methods (the paper's Table 5)", ["Method"], rows, _TABLE_5, measures, note)


def losses_and_sides(measures: Measures) -> Table:
    rows: dict[tuple[str, ...], str] = {(side, loss): variant(loss, side) for loss in Loss for side in SIDES}
    rows["", "default model"] = DEFAULT
    title = "Losses and side information (the paper's Table 3)"
    return _figures(title, ["Side", "Loss"], rows, _TABLE_3, measures)


def other_variants(measures: Measures) -> Table:
    rows: dict[tuple[str, ...], str] = {(name,): name for name in OTHER_VARIANTS}
    return _figures("Other variants of the paper's model", ["Variant"], rows, _TABLE_3, measures)


def against_default(contenders: Mapping[str, str], measures: Measures) -> Table:
    rows: list[list[str | Estimate]] = []
    for shown, name in contenders.items():
        if name in measures and name != DEFAULT:
            rgcy = measures[name]["rgcy@1"] - measures[DEFAULT]["rgcy@1"]
            rmse = measures[name]["rmse"] - measures[DEFAULT]["rmse"]
            chooses = verdict(rgcy, "better", "worse")
            rows.append([shown, rgcy, chooses, rmse, verdict(rmse, "worse", "better")])
    columns = ["Method", "RGCY@1", "It chooses lists", "RMSE", "It predicts yields"]
    return Table("Each method minus the default model", columns, rows, "Differences are paired by query.")


def claims(findings: Sequence[Finding], measures: Measures) -> Table:
    rows: list[list[str | Estimate]] = []
    for finding in findings:
        rgcy = finding.difference(measures, "rgcy@1")
        precision = finding.difference(measures, "precision@1")
        rows.append([finding.claim, rgcy, verdict(rgcy, *HOLDS), precision, verdict(precision, *HOLDS)])
    columns = ["Finding", "Gain in RGCY@1", "By RGCY@1", "Gain in Precision@1", "By Precision@1"]
    note = "The first four are means over Table 3. One verdict in twenty is expected to be wrong by chance."
    return Table("The paper's findings on these logs", columns, rows, note)


def top_two(test: ClickLog, outcomes: Mapping[str, Outcome]) -> Table:
    """The talk's comparison, on the positions that the temporal click model covers."""
    title = "TCM and BBM on the top two positions"
    columns = ["Measure", "TCM", "BBM", "Difference", "TCM is"]
    if "TCM" not in outcomes or not test.has_slot_clicks:
        return Table(title, columns, [])
    lists = test.lists
    top = lists.rank < 2
    row = lists.list_of_slot[top]
    cut = replace(lists, starts=np.cumsum(np.append(0, lists.depth.clip(max=2))), ad=lists.ad[top])
    clicks = test.slot_clicks[top]
    judge = Judge(ClickLog(cut, test.impressions, np.bincount(row, clicks, len(cut)), clicks))

    def measure(name: str) -> dict[str, Estimate]:
        rates = np.asarray(outcomes[name].scores.click_rates)[top]
        return judge.measure(Scores(np.bincount(row, rates, len(cut)), rates))

    tcm = measure("TCM")
    bbm = measure("BBM")
    rows: list[list[str | Estimate]] = []
    for key, words in (("rmse", ("worse", "better")), ("pr_auc", ("better", "worse"))):
        difference = tcm[key] - bbm[key]
        rows.append([LABELS[key], tcm[key], bbm[key], difference, verdict(difference, *words)])
    return Table(title, columns, rows)
