"""The comparison's tables: the paper's Tables 3 and 5, and those that say which differences are real."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Estimate, Judge, Table
from cyp_trainer.evaluation.comparison.findings import PAPERS_RIVALS, Finding, Measures, in_words
from cyp_trainer.evaluation.comparison.methods import (
    CYP,
    DEFAULT,
    DESCRIPTIONS,
    OTHER_VARIANTS,
    SIDES,
    Outcome,
    variant,
)
from cyp_trainer.evaluation.measures import MEASURES, explained
from cyp_trainer.paper.settings import Loss

# The words for a difference above zero, and for one below.
HOLDS = ("holds", "the reverse holds")
HIGHER = ("better", "worse")
LOWER = ("worse", "better")
_TABLE_3 = ("precision@1", "map", "rgcy@1", "rmse")
_TABLE_5 = ("precision@1", "precision@5", "map", "rgcy@1", "rgcy@5", "rmse")
_OF_SLOTS = ("log_loss", "auc", "calibration")
_VARIANT_TERMS = {
    "gaussian, huber, svr": "Regression losses, which fit each list's click yield.",
    "mrc, warp": "Ranking losses, which fit the order of a query's lists. WARP stresses the top.",
    "CTR": "The fit is drawn toward each ad's historical click rate.",
    "TCF, TCL": "Topics of the ads' text, as features (TCF) or as latent factors (TCL).",
    "LB, FM, IM": "The parts of the paper's model: biases, features, and the interaction of query and ad.",
    "L1": "A penalty that sets weak coefficients to zero.",
}


def _figures(
    title: str,
    heads: Sequence[str],
    rows: Mapping[tuple[str, ...], str],
    keys: Sequence[str],
    measures: Measures,
    terms: dict[str, str],
) -> Table:
    """`rows` maps the leading cells of each row to its method."""
    cells: list[list[str | Estimate]] = [
        [*lead, *(measures[name][key] for key in keys)] for lead, name in rows.items() if name in measures
    ]
    return Table(title, [*heads, *(MEASURES[key].label for key in keys)], cells, "", explained(keys) | terms)


def _described(names: Iterable[str]) -> dict[str, str]:
    return {name: DESCRIPTIONS[name] for name in names}


def predictions(contenders: Measures, units: str) -> Table:
    """`contenders` are under the names to show."""
    default = contenders[DEFAULT]
    rows: list[list[str | Estimate]] = []
    for name, own in contenders.items():
        excess = (own["log_loss"] - default["log_loss"]).as_share_of(default["log_loss"])
        beside: list[str | Estimate] = ["", ""] if name == DEFAULT else [excess, in_words(excess, *LOWER)]
        rows.append([name, *(own[key] for key in _OF_SLOTS), *beside, own["rmse"]])
    labels = [MEASURES[key].label for key in _OF_SLOTS]
    return Table(
        "Predicting clicks",
        ["Method", *labels, "Log loss over Default's", "By that, it is", "RMSE"],
        rows,
        f"Brackets hold 95% intervals over {units}, and differences are paired. "
        "A figure is n/a for a method that has no rate for each ad.",
        explained([*_OF_SLOTS, "rmse"]) | _described(contenders),
    )


def methods(contenders: Measures) -> Table:
    rows: dict[tuple[str, ...], str] = {(name,): name for name in contenders}
    title = "Choosing lists (the paper's Table 5)"
    return _figures(title, ["Method"], rows, _TABLE_5, contenders, _described(contenders))


def losses_and_sides(measures: Measures) -> Table:
    rows: dict[tuple[str, ...], str] = {(side, loss): variant(loss, side) for loss in Loss for side in SIDES}
    rows["", "default model"] = DEFAULT
    title = "Losses and side information (the paper's Table 3)"
    return _figures(title, ["Side", "Loss"], rows, _TABLE_3, measures, _VARIANT_TERMS)


def other_variants(measures: Measures) -> Table:
    rows: dict[tuple[str, ...], str] = {(name,): name for name in OTHER_VARIANTS}
    title = "Other variants of the paper's model"
    return _figures(title, ["Variant"], rows, _TABLE_3, measures, _VARIANT_TERMS)


def against_default(contenders: Measures) -> Table:
    default = contenders[DEFAULT]
    rows: list[list[str | Estimate]] = []
    for name, own in contenders.items():
        if name != DEFAULT:
            rgcy = own["rgcy@1"] - default["rgcy@1"]
            rmse = own["rmse"] - default["rmse"]
            rows.append([name, rgcy, in_words(rgcy, *HIGHER), rmse, in_words(rmse, *LOWER)])
    columns = ["Method", "RGCY@1", "It chooses lists", "RMSE", "It predicts yields"]
    terms = explained(["rgcy@1", "rmse"]) | _described(contenders)
    return Table(
        "Each method minus the default model", columns, rows, "Differences are paired by query.", terms
    )


def claims(findings: Sequence[Finding], measures: Measures) -> Table:
    rows: list[list[str | Estimate]] = []
    for finding in findings:
        rgcy = finding.difference(measures, "rgcy@1")
        precision = finding.difference(measures, "precision@1")
        rows.append([finding.claim, rgcy, in_words(rgcy, *HOLDS), precision, in_words(precision, *HOLDS)])
    columns = ["Finding", "Gain in RGCY@1", "By RGCY@1", "Gain in Precision@1", "By Precision@1"]
    note = "The first four are means over Table 3. One verdict in twenty is expected to be wrong by chance."
    terms = explained(["rgcy@1", "precision@1"]) | _VARIANT_TERMS | _described([CYP, *PAPERS_RIVALS])
    return Table("The paper's findings on these logs", columns, rows, note, terms)


def top_two(test: ClickLog, outcomes: Mapping[str, Outcome]) -> Table:
    """The talk's comparison, on the ads that the temporal click model covers."""
    title = "TCM and BBM on the top two ads"
    columns = ["Measure", "TCM", "BBM", "Difference", "TCM is"]
    if not {"TCM", "BBM"} <= outcomes.keys() or not test.has_slot_clicks:
        return Table(title, columns, [])
    lists = test.lists
    top = lists.rank < 2
    row = lists.list_of_slot[top]
    starts = np.cumsum(np.append(0, lists.depth.clip(max=2)))
    cut = replace(lists, starts=starts, ad=lists.ad[top], features={}, stated_position=lists.position[top])
    clicks = test.slot_clicks[top]
    judge = Judge(ClickLog(cut, test.impressions, np.bincount(row, clicks, len(cut)), clicks))

    def measure(name: str) -> dict[str, Estimate]:
        rates = np.asarray(outcomes[name].scores.click_rates)[top]
        return judge.measure(Scores(np.bincount(row, rates, len(cut)), rates))

    tcm = measure("TCM")
    bbm = measure("BBM")
    rows: list[list[str | Estimate]] = []
    for key, words in (("rmse", LOWER), ("pr_auc", HIGHER)):
        difference = tcm[key] - bbm[key]
        rows.append([MEASURES[key].label, tcm[key], bbm[key], difference, in_words(difference, *words)])
    return Table(title, columns, rows, "", explained(["rmse", "pr_auc"]) | _described(["TCM", "BBM"]))
