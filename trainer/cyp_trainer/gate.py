"""Keeps a model from replacing the active one if its log looks broken, or it is clearly worse."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import Scores
from cyp_model.ranker import Ranker
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.holdout import accuracy_judge

MIN_LOG_SHARE = 0.5  # of the active model's impressions, and of its queries
MAX_YIELD_RATIO = 2.0
MAX_RMSE_RISE = 0.02
MAX_RGCY_FALL = 0.05
MIN_GAIN_SHARE = 0.25  # of what the active model gained over its baseline


class Refused(CypError):
    exit_code = 3


@dataclass
class Gate:
    """With `enforced` off it refuses nothing, and only collects its `objections`."""

    active: Ranker
    enforced: bool = True
    notes: list[str] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)

    @property
    def latest_log_time(self) -> int | None:
        return self.active.model.manifest["latest_log_time"]

    def check_log(self, log: ClickLog) -> None:
        before = self.active.model.manifest["data"]
        for name, count in (
            ("impressions", log.impressions.sum()),
            ("queries", len(np.unique(log.lists.query))),
        ):
            if count < MIN_LOG_SHARE * before[name]:
                self._object(f"the log looks truncated: it has {count:,.0f} {name}, against {before[name]:,}")
        now, then = (
            (log.clicks.sum() + 10) / log.impressions.sum(),
            (before["clicks"] + 10) / before["impressions"],
        )
        if not 1 / MAX_YIELD_RATIO <= now / then <= MAX_YIELD_RATIO:
            self._object(
                f"clicks or impressions look missing: the log's click yield is {now / then:.2f} times as high"
            )
        latest = log.source.get("latest_log_time")
        if latest is not None and self.latest_log_time is not None and latest < self.latest_log_time - 86_400:
            days = (self.latest_log_time - latest) / 86_400
            self._object(f"the log looks truncated: it ends {days:.1f} days earlier")

    def check_scores(
        self, held: ClickLog, ads: Mapping[str, Ad], scores: Scores, quality: dict[str, Any]
    ) -> None:
        """`scores` are for `held`, which the new model has not seen yet."""
        self._check_gain(quality)
        unseen = held.lists.depth <= self.active.max_depth
        unseen &= self.latest_log_time is not None and held.lists.time > self.latest_log_time
        if not unseen.any():
            self._compare_trials(quality)
            return
        log = held.take(unseen)
        judge = accuracy_judge(log)
        new = judge.measure(Scores(scores.click_yields[unseen], None))
        old = judge.measure(Scores(self.active.score(log.lists, ads).click_yields, None))
        rise, fall = new["rmse"] - old["rmse"], old["rgcy@1"] - new["rgcy@1"]
        where = f"on {len(log):,} lists that neither model has seen"
        self.notes.append(
            f"RMSE is {new['rmse'].value:.4f} against the active {old['rmse'].value:.4f}, {where}"
        )
        if rise.value > MAX_RMSE_RISE * old["rmse"].value and not rise.within_noise:
            self._object(f"the new model is worse {where}: its RMSE is higher by {rise}")
        if fall.value > MAX_RGCY_FALL and not fall.within_noise:
            self._object(f"the new model picks worse lists {where}: RGCY@1 is lower by {fall}")

    def note_no_comparison(self) -> None:
        self.notes.append(
            "not compared with the active model: no held-out list is known to be newer than its log"
        )

    def _compare_trials(self, quality: dict[str, Any]) -> None:
        """If both fits held the same lists out, their recorded figures are on data that neither had seen."""
        before = self.active.model.manifest.get("quality")
        if not before or any(before[key] != quality[key] for key in ("held_out_lists", "baseline_rmse")):
            self.note_no_comparison()
            return
        new, old = quality["rmse"], before["rmse"]
        figures = f"RMSE is {new['value']:.4f} against the active {old['value']:.4f}"
        self.notes.append(f"{figures}, on the same held-out lists")
        if new["low"] is not None and new["low"] > old["high"]:
            self._object(f"the new model is worse on the same held-out lists: {figures}")

    def _check_gain(self, quality: dict[str, Any]) -> None:
        """Catches clicks joined to the wrong rows, where the two models share no data to be compared on."""
        before = self.active.model.manifest.get("quality")
        if before and before["rmse_gain"]["low"] is not None and quality["rmse_gain"]["high"] is not None:
            least = before["rmse_gain"]["low"] / max(before["baseline_rmse"]["value"], 1e-12)
            most = quality["rmse_gain"]["high"] / max(quality["baseline_rmse"]["value"], 1e-12)
            if least > MAX_RMSE_RISE and most < MIN_GAIN_SHARE * least:
                self._object(
                    f"the new model learned little: it beats its baseline by {most:.0%}, not {least:.0%}"
                )

    def _object(self, reason: str) -> None:
        if self.enforced:
            raise Refused(
                f"refused to replace {self.active.version}, because {reason}. Nothing was published; "
                "check the log, or pass --force."
            )
        self.objections.append(reason)
