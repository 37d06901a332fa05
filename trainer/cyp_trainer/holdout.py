"""Which lists a fit is judged on before it learns from them, and how it did there."""

from dataclasses import replace
from typing import Any

import numpy as np

from cyp_model.lists import Scores
from cyp_trainer.checks.agreement import agreement_on_ads
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import reference_rates
from cyp_trainer.evaluation import Judge
from cyp_trainer.evaluation.bootstrap import MIN_UNITS
from cyp_trainer.evaluation.log_loss import log_loss, scores_of
from cyp_trainer.randomness import order_by_time

SHARE = 0.1
MIN_LISTS = 100  # A smaller log has too few to spare.


def choose_held_out(log: ClickLog, seed: int) -> np.ndarray:
    """A mask of the latest tenth of the lists, or of a random tenth if their times do not tell them apart."""
    held_out = np.zeros(len(log), bool)
    if len(log) >= MIN_LISTS:
        order = order_by_time(log.lists.time, "holding out", seed)
        held_out[order[-int(len(log) * SHARE) :]] = True
    return held_out


def baseline_scores(log: ClickLog, held_out: np.ndarray, by_slot: bool) -> Scores:
    """The held-out lists' scores from position and depth alone. Slots have rates only if `by_slot`."""
    row = log.lists.list_of_slot
    rates = reference_rates(log, ~held_out)
    return Scores(np.bincount(row, rates)[held_out], rates[held_out[row]] if by_slot else None)


def held_out_quality(log: ClickLog, held_out: np.ndarray, scores: Scores) -> dict[str, Any]:
    """The figures of `scores`, which are for the held-out lists, beside those of the baseline."""
    held = log.take(held_out)
    baseline = baseline_scores(log, held_out, scores.click_rates is not None)
    judge = _accuracy_judge(held)
    measures = judge.measure(Scores(scores.click_yields, None))
    baseline_rmse = judge.measure(Scores(baseline.click_yields, None))["rmse"]
    loss = log_loss(held, scores)
    baseline_loss = log_loss(held, baseline)
    return {
        "held_out_lists": len(held),
        "log_loss": loss.to_json(),
        "baseline_log_loss": baseline_loss.to_json(),
        "log_loss_gain": (baseline_loss - loss).to_json(),
        "rmse": measures["rmse"].to_json(),
        "baseline_rmse": baseline_rmse.to_json(),
        "rmse_gain": (baseline_rmse - measures["rmse"]).to_json(),
        "calibration": measures["calibration"].to_json(),
        "least_agreement": _least_agreement(log, held_out, scores),
    }


def _least_agreement(log: ClickLog, held_out: np.ndarray, scores: Scores) -> float:
    """What later logs can be held to. Queries with no click, such as a scraper's, are too easy to count."""
    held = log.take(held_out)
    clicked = np.bincount(log.lists.query, log.clicks * ~held_out)[held.lists.query] > 0
    if not clicked.any():
        return 0.0
    agreement, error = agreement_on_ads(held.take(clicked), scores_of(scores, held.lists, clicked)).over()
    return float(np.clip(agreement - error, 0, 1))


def _accuracy_judge(log: ClickLog) -> Judge:
    """Intervals resample queries. Where there are too few, as on a browse page, they resample lists."""
    if len(np.unique(log.lists.query)) >= MIN_UNITS:
        return Judge(log)
    apart = replace(log.lists, queries=[""] * len(log), query=np.arange(len(log), dtype=np.int32))
    return Judge(replace(log, lists=apart))
