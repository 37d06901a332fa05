"""Which lists a fit is judged on before it learns from them, and how it did there."""

from dataclasses import replace
from typing import Any

import numpy as np

from cyp_model.lists import NO_TIME, Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Judge
from cyp_trainer.evaluation.bootstrap import MIN_UNITS
from cyp_trainer.randomness import random_for

SHARE = 0.1
MIN_LISTS = 100  # A smaller log has too few to spare.


def choose_held_out(log: ClickLog, seed: int, newer_than: int | None = None) -> np.ndarray:
    """The latest tenth of the lists, or a random tenth if their times do not tell them apart.

    With `newer_than`, it is only those of the tenth that are later than that time, if any are.
    """
    held_out = np.zeros(len(log), bool)
    if len(log) >= MIN_LISTS:
        order = np.lexsort((random_for("holding out", seed).random(len(log)), log.lists.time))
        held_out[order[-int(len(log) * SHARE) :]] = True
    newer = held_out & (log.lists.time > (NO_TIME if newer_than is None else newer_than))
    return newer if newer_than is not None and newer.any() else held_out


def accuracy_judge(log: ClickLog) -> Judge:
    """Intervals resample queries. Where there are too few, as on a browse page, they resample lists."""
    if len(np.unique(log.lists.query)) >= MIN_UNITS:
        return Judge(log)
    apart = replace(log.lists, queries=[""] * len(log), query=np.arange(len(log), dtype=np.int32))
    return Judge(replace(log, lists=apart))


def held_out_quality(log: ClickLog, held_out: np.ndarray, scores: Scores) -> dict[str, Any]:
    """The model's figures beside those of a baseline that knows only the mean yield at each depth."""
    rest, held = log.take(~held_out), log.take(held_out)
    depth = rest.lists.depth
    overall, size = rest.clicks.sum() / rest.impressions.sum(), log.lists.depth.max() + 1
    by_depth = (np.bincount(depth, rest.clicks, size) + overall) / (
        np.bincount(depth, rest.impressions, size) + 1
    )
    judge = accuracy_judge(held)
    model, baseline = judge.measure(scores), judge.measure(Scores(by_depth[held.lists.depth], None))
    return {
        "held_out_lists": len(held),
        "rmse": model["rmse"].to_json(),
        "calibration": model["calibration"].to_json(),
        "baseline_rmse": baseline["rmse"].to_json(),
        "rmse_gain": (baseline["rmse"] - model["rmse"]).to_json(),
    }
