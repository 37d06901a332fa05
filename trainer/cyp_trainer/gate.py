"""Keeps a model from being published if its log or its ads look broken, or if it is clearly worse."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import Scores
from cyp_model.ranker import Ranker
from cyp_model.times import spell_time
from cyp_trainer.builder import max_depth_for
from cyp_trainer.checks import volume
from cyp_trainer.checks.ads_file import describe_ads, lost_ads, running_ads
from cyp_trainer.checks.agreement import (
    LOST,
    Agreement,
    agreement_on_ads,
    agreement_on_positions,
    knows_positions,
)
from cyp_trainer.checks.conversions import lost_conversions
from cyp_trainer.checks.counts import clicks_follow_nothing, multiplied_clicks
from cyp_trainer.checks.dead_parts import dead_positions, dead_segment
from cyp_trainer.checks.features import lost_features, readable_by
from cyp_trainer.checks.leaks import find_leaks
from cyp_trainer.checks.outages import Outage
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Estimate
from cyp_trainer.evaluation.log_loss import log_loss, scores_of
from cyp_trainer.holdout import SHARE, baseline_scores

MAX_LOSS_RISE = 0.002  # as a share of the active model's log loss
MAX_GAIN_LOST = 0.25  # as a share of what the active model gains over position alone
LUCK = 250  # nats over a whole log, by which two sound fits may differ through the luck of their clicks
MIN_GAIN_SHARE = 0.25  # of the active model's gain, where that was at least CLEAR_GAIN
CLEAR_GAIN = {"log_loss": 0.003, "rmse": 0.02}
LEAST_AGREEMENT = 0.5  # Even a model that is too sure of itself has this much on sound clicks.
NEW_LAYOUT = 0.6  # the agreement on positions that a redesign of the page may leave
MOSTLY_FAMILIAR = 0.5
STANDARD_ERRORS = 3


class Refused(CypError):
    exit_code = 3


class Trial(NamedTuple):
    """How the new model did before it learned from the held-out lists."""

    held_out: np.ndarray  # a mask of the log's lists
    scores: Scores  # for those lists
    quality: dict[str, Any]


@dataclass
class Gate:
    """With no `active` model, it checks the log alone. With `enforced` off, it only collects `objections`."""

    active: Ranker | None = None
    enforced: bool = True
    earlier: Iterable[Mapping[str, Any]] = ()  # Manifests of models that were active before; seldom read.
    notes: list[str] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)

    def check_features(self, log: ClickLog, ads: Mapping[str, Ad], described: Mapping[str, Any]) -> None:
        """Raises Refused if a feature gives away the click, or if one of the active model's is lost.

        `described` comes from `describe_features`.
        """
        leaks = [f"{name} gives away the click ({how})" for name, how in find_leaks(log, ads).items()]
        self._object(", and ".join(leaks), "name as features only what is known before an ad is shown")
        if self.active:
            before = self._manifest.get("feature_values", {})
            lost = "; ".join(lost_features(log.lists.schema, described, self.active.model.schema, before))
            self._object(lost and f"it would lose a feature: {lost}", "check --feature and the log")

    def check_log(self, log: ClickLog, ongoing_outages: list[Outage]) -> None:
        """Raises Refused if clicks are missing or misplaced, or the log is cut short."""
        if not log.clicks.any():
            self._object("the log has no clicks")
            return
        self._object(multiplied_clicks(log), "mend the join that counts them")
        for outage in ongoing_outages:
            remedy = f"mend the click feed, train with --until {spell_time(outage.start)}"
            self._object(f"{outage}, where the log ends", remedy)
        self._object(lost_conversions(log, self._manifest), "check --conversions and the log")
        familiar, scores = self._familiar_part(log)
        if self.active:
            self._check_volume(log, familiar, scores)
        if familiar.impressions.sum() < MOSTLY_FAMILIAR * log.impressions.sum():
            familiar, scores = self._familiar_part(log, any_query=True)  # Positions hold for new queries too.
        if scores is None:
            familiar = log
        self._object(dead_positions(familiar, scores.click_rates if scores else None))
        self._object(dead_segment(familiar, scores.click_yields if scores else None))
        if scores and knows_positions(familiar, scores):
            # A new layout may flatten the positions, but it leaves the ads as good as they were.
            ads_agree = agreement_on_ads(familiar, scores).over()[0] > LOST
            agreement = agreement_on_positions(familiar, scores)
            where = self._where_lost(agreement, NEW_LAYOUT if ads_agree else 1)
        else:
            where = agreement_on_positions(log, None).where_lost(1, log.clicks.sum(), self._active_end)
        self._object(where and f"clicks look shuffled: they no longer follow position {where}")

    def check_ads(self, log: ClickLog, ads: Mapping[str, Ad], described: Mapping[str, Any]) -> None:
        """Raises Refused if `ads`, of which `describe_ads` gave `described`, lack what the active one had."""
        if not self.active:
            return
        before = self._manifest.get("ads_file")
        if before is None:  # Its stored ads say what it had, for the running ads that it knows.
            running = running_ads(log)
            known = [ad for ad, cold in zip(running, self.active.cold(running), strict=True) if not cold]
            before = describe_ads(dict(zip(known, self.active.encoder.ads(known), strict=True)), known)
            described = describe_ads({ad: ads[ad] for ad in known if ad in ads}, known)
        self._object(lost_ads(described, before), "check the ads file")

    def check_trial(self, log: ClickLog, ads: Mapping[str, Ad], trial: Trial | None) -> None:
        """Raises Refused if the clicks have lost their tie to the ads, or the new model is worse."""
        if not self.active:
            # Features may explain what position, ad and query do not, and only a trial can tell.
            learned = (trial.quality["log_loss_gain"]["low"] or 0) > 0 if trial else log.lists.schema.added
            if not learned and clicks_follow_nothing(log):
                self._object("clicks look shuffled: they follow neither position nor ad nor query")
            return
        before = self._manifest.get("quality") or {}
        familiar, scores = self._familiar_part(log)
        if scores is not None:
            agreement = agreement_on_ads(familiar, scores)
            where = self._where_lost(agreement, max(before.get("least_agreement", 0), LEAST_AGREEMENT))
            if where and not (trial and self._learned_a_change(log, trial, agreement)):
                self._object(f"clicks look shuffled: they no longer follow the ads and queries {where}")
        if trial and before and familiar.clicks.sum() < MOSTLY_FAMILIAR * log.clicks.sum():
            self._check_gain(trial.quality, before)
        if trial and (self._compare(self.active, log, ads, trial) or self._compare_trials(trial, before)):
            return
        self.notes.append("not compared with the active model: no held-out list is known to be new to it")

    def depth_to_keep(self, log: ClickLog) -> int | None:
        """The active model's maximum depth, if a model of this log would refuse requests that it answers."""
        if not self.active or self.active.max_depth <= max_depth_for(log, None):
            return None
        depth = self.active.max_depth
        self.notes.append(f"keeps the active model's maximum depth, as --max-depth {depth} would")
        return depth

    @property
    def _manifest(self) -> Mapping[str, Any]:
        return self.active.model.manifest if self.active else {}

    @property
    def _active_end(self) -> int | None:
        return self._manifest.get("latest_log_time")

    def _where_lost(self, agreement: Agreement, usual: float) -> str | None:
        return agreement.where_lost(usual, self._manifest["data"]["clicks"], self._active_end)

    def _familiar_part(self, log: ClickLog, any_query: bool = False) -> tuple[ClickLog, Scores | None]:
        """The lists whose queries the active model knows, which a scraper's are not, and its scores."""
        if not self.active:
            return log, None
        lists = log.lists
        seen = any_query | ~self.active.unseen(lists.queries)[lists.query]
        part = log.take(seen & (lists.depth <= self.active.max_depth))
        if not len(part):
            return part, None
        return part, self.active.score(readable_by(self.active.model.schema, part.lists))

    def _check_volume(self, log: ClickLog, familiar: ClickLog, scores: Scores | None) -> None:
        now = volume.describe_volume(log)
        before = self._manifest.get("volume", self._manifest["data"])
        end = log.source.get("latest_log_time")
        early = volume.early_end(end, now["middle_time"], self._active_end, before.get("middle_time"))
        ratio = volume.yield_change(now, before)
        if ratio and any(
            "volume" in old and not volume.yield_change(now, old["volume"]) for old in self.earlier
        ):
            ratio = None  # It is back where it was, as after a sale.
        # Where other queries have come or gone, the yield moves but the familiar ones keep theirs.
        if ratio and not (scores and volume.is_predicted_level(familiar, scores.click_yields)):
            self._object(f"clicks or impressions look missing: the click yield is {ratio:.2f} times as high")
        level = volume.daily_levels(familiar, scores.click_yields)[0][-1] if scores else 1
        if level < 1 / volume.MAX_YIELD_RATIO:
            self.notes.append(
                f"the last day has only {level:.0%} of the clicks that the active model predicts"
            )
        cause = volume.truncation(now, before) or early
        self._object(cause and f"the log looks truncated: {cause}")

    def _learned_a_change(self, log: ClickLog, trial: Trial, expected: Agreement) -> bool:
        """If users changed, the new model finds as much in the latest clicks as the active one expected."""
        held = log.take(trial.held_out)
        familiar, scores = self._familiar_part(held)
        if scores is None or agreement_on_ads(familiar, scores).over()[0] > LOST:
            return False
        found = agreement_on_ads(held, trial.scores)
        return found.saved.sum() * expected.clicks.sum() > expected.if_right.sum() * found.clicks.sum() / 2

    def _check_gain(self, quality: Mapping[str, Any], before: Mapping[str, Any]) -> None:
        """Catches misplaced clicks where the active model knows too little of the log to judge them."""
        measure = "log_loss" if "log_loss" in before else "rmse"
        low = before[f"{measure}_gain"]["low"]
        high = quality[f"{measure}_gain"]["high"]
        if low is None or high is None:
            return
        least = low / max(before[f"baseline_{measure}"]["value"], 1e-12)
        most = high / max(quality[f"baseline_{measure}"]["value"], 1e-12)
        if least > CLEAR_GAIN[measure] and most < MIN_GAIN_SHARE * least:
            self._object(f"the new model learned little: it beats position by {most:.1%}, not {least:.1%}")

    def _compare(self, active: Ranker, log: ClickLog, ads: Mapping[str, Ad], trial: Trial) -> bool:
        """Compares the models on the held-out lists that are new to both. Returns whether there are any."""
        if self._active_end is None:
            return False
        lists = log.lists
        fitted = np.bincount(lists.ad, ~trial.held_out[lists.list_of_slot], len(lists.ad_ids)) > 0
        # The active model's log may reach into the held-out days. Ads that it met there would flatter it.
        head_start = ~fitted & ~active.cold(lists.ad_ids)
        fair = trial.held_out & (lists.time > self._active_end) & (lists.depth <= active.max_depth)
        fair &= np.bincount(lists.list_of_slot, head_start[lists.ad]) == 0
        part = log.take(fair)
        if not part.clicks.any():
            return False
        old_scores = active.score(readable_by(active.model.schema, part.lists), ads)
        by_slot = trial.scores.click_rates is not None and old_scores.click_rates is not None

        def loss(scores: Scores) -> Estimate:
            # Whichever model saw more of a sale would win on the level alone, which chooses no list.
            level = part.clicks.sum() / (scores.click_yields @ part.impressions)
            rates = np.asarray(scores.click_rates) * level if by_slot else None
            return log_loss(part, Scores(scores.click_yields * level, rates))

        held = log.lists.take(trial.held_out)
        new = loss(scores_of(trial.scores, held, fair[trial.held_out]))
        old = loss(old_scores)
        gain = loss(baseline_scores(log, fair, by_slot)).value - old.value
        rise = new - old
        figures = f"{new.value:.4f} against the active {old.value:.4f}"
        where = f"on {len(part):,} lists that neither model has seen"
        self.notes.append(f"log loss is {figures}, {where}")
        luck = LUCK * max(part.clicks.sum() / log.clicks.sum(), SHARE) / (part.impressions @ part.lists.depth)
        tolerated = max(MAX_LOSS_RISE * old.value, MAX_GAIN_LOST * gain, luck)
        if rise.value > tolerated and rise.value > STANDARD_ERRORS * rise.draws.std():
            self._object(f"the new model is worse {where}: its log loss is {figures}")
        return True

    def _compare_trials(self, trial: Trial, before: Mapping[str, Any]) -> bool:
        """If both fits held the same lists out, compares their recorded figures. Returns whether they did."""
        quality = trial.quality
        if before.get("held_out_lists") != quality["held_out_lists"]:
            return False
        if not np.isclose(before["baseline_rmse"]["value"], quality["baseline_rmse"]["value"], 1e-4):
            return False
        # A model with no rates by slot has a log loss of another kind, and so has its baseline.
        alike = before.get("baseline_log_loss") == quality["baseline_log_loss"]
        measure = "log_loss" if alike else "rmse"
        label = "log loss" if alike else "RMSE"
        new = quality[measure]["value"]
        figures = f"{label} is {new:.4f} against the active {before[measure]['value']:.4f}"
        self.notes.append(f"{figures}, on the same held-out lists")
        gain = quality[f"{measure}_gain"]["value"]
        old = before[f"{measure}_gain"]
        if (old["low"] or 0) > 0 and gain < min(old["low"], (1 - MAX_GAIN_LOST) * old["value"]):
            self._object(f"the new model is worse on the same held-out lists: {figures}")
        return True

    def _object(self, reason: str | None, remedy: str = "check the log") -> None:
        if not reason:
            return
        if self.enforced:
            action = f"replace {self.active.version}" if self.active else "publish a model"
            advice = f"Nothing was published; {remedy}, or pass --force."
            raise Refused(f"refused to {action}, because {reason}. {advice}")
        self.objections.append(reason)
