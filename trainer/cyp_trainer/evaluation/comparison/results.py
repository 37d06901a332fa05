"""The results of all methods on one pair of logs, as sentences, JSON and a report."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cyp_model.ads import Ad
from cyp_trainer.builder import max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Judge, Table
from cyp_trainer.evaluation.comparison import paper_tables
from cyp_trainer.evaluation.comparison.findings import findings, verdict
from cyp_trainer.evaluation.comparison.methods import DEFAULT, Outcome, run_methods, variant
from cyp_trainer.evaluation.report.page import Report
from cyp_trainer.paper.settings import Loss
from cyp_trainer.progress import Progress, quiet
from cyp_trainer.reading import Events
from cyp_trainer.rivals import RIVALS, Unsupported
from cyp_trainer.settings import Settings


def compare(
    train: ClickLog,
    test: ClickLog,
    ads: Mapping[str, Ad],
    events: Events | Unsupported | None = None,
    seed: int = 0,
    progress: Progress = quiet,
) -> "Comparison":
    """`events` are the training log's single impressions, if it has click times, or why they are unread."""
    settings = Settings(seed, max(max_depth_for(train, None), max_depth_for(test, None)))
    return Comparison(train, test, ads, run_methods(train, test.lists, ads, events, settings, progress))


@dataclass(eq=False)
class Comparison:
    train: ClickLog
    test: ClickLog
    ads: Mapping[str, Ad]
    results: Mapping[str, Outcome | Unsupported]

    def __post_init__(self) -> None:
        self.outcomes = {name: got for name, got in self.results.items() if isinstance(got, Outcome)}
        self.reasons = {name: str(got) for name, got in self.results.items() if name not in self.outcomes}
        self._judge = Judge(self.test)
        self.measures = {name: self._judge.measure(got.scores) for name, got in self.outcomes.items()}
        # CYP is what `--preset paper` gives: without text, that has no topics.
        self._side = "CTR, TCL" if variant(Loss.WARP, "CTR, TCL") in self.outcomes else "CTR"
        self.cyp = variant(Loss.WARP, self._side)
        self._contenders = {DEFAULT: DEFAULT, "CYP": self.cyp} | {name: name for name in RIVALS}

    def summary(self) -> list[str]:
        judge = self._judge
        return [
            f"Trained on {self.train.impressions.sum():,.0f} impressions and tested on "
            f"{self.test.impressions.sum():,.0f}. {judge.queries_with_a_choice:,} of the {judge.queries:,} "
            "test queries have a choice of lists. Brackets are 95% intervals over queries.",
            *self._overlap(),
            self._leader("rgcy@1", "RGCY@1 (choosing lists)", 1),
            self._leader("rmse", "RMSE (predicting yields)", -1),
        ]

    def _overlap(self) -> list[str]:
        trained = {file["sha256"] for file in self.train.source.get("inputs", [])}
        if any(file["sha256"] in trained for file in self.test.source.get("inputs", [])):
            return ["Warning: a file is in both logs, so the figures reward memorising. Test on a later log."]
        train_end = self.train.source.get("latest_log_time")
        test_end = self.test.source.get("latest_log_time")
        if train_end is not None and test_end is not None and test_end <= train_end:
            return ["Warning: the test log ends no later than the training log. Test on a later log."]
        return []

    def _leader(self, measure: str, label: str, sign: int) -> str:
        figures = {
            shown: self.measures[name][measure]
            for shown, name in self._contenders.items()
            if name in self.measures
        }
        best = max(figures, key=lambda name: sign * figures[name].value)
        if math.isnan(figures[best].value):
            return f"{label} is not defined on this test log."
        level = [name for name in figures if name != best and (figures[best] - figures[name]).within_noise]
        if not level:
            return f"{best} has the best {label}, and its lead over every other method is beyond noise."
        return f"{best} has the best {label}, but its lead over {', '.join(level)} is within noise."

    def tables(self) -> list[Table]:
        every = [
            paper_tables.methods(self._contenders, self.measures),
            paper_tables.against_default(self._contenders, self.measures),
            paper_tables.losses_and_sides(self.measures),
            paper_tables.other_variants(self.measures),
            paper_tables.claims(findings(self.cyp, self.measures), self.measures),
            paper_tables.top_two(self.test, self.outcomes),
            Table("Not run", ["Method", "Reason"], list(self.reasons.items())),
        ]
        return [table for table in every if table.rows]

    def to_json(self) -> dict[str, Any]:
        def against_default(name: str) -> dict[str, Any]:
            differences = {key: own - self.measures[DEFAULT][key] for key, own in self.measures[name].items()}
            return {key: {**d.to_json(), "within_noise": d.within_noise} for key, d in differences.items()}

        claims = {f.claim: f.difference(self.measures, "rgcy@1") for f in findings(self.cyp, self.measures)}
        return {
            "summary": self.summary(),
            "cyp": self.cyp,
            "methods": {
                name: {key: figure.to_json() for key, figure in own.items()}
                for name, own in self.measures.items()
            },
            "minus_default": {name: against_default(name) for name in self.measures if name != DEFAULT},
            "findings": {
                claim: {"rgcy@1": difference.to_json(), "verdict": verdict(difference, *paper_tables.HOLDS)}
                for claim, difference in claims.items()
            },
            "not_run": self.reasons,
        }

    def report(self) -> Report:
        """The charts by depth and of calibration are the default model's. Omega and the topics are CYP's."""
        curves = {
            name: self.outcomes[name].manifest["learning_curve"]
            for name in (variant(loss, self._side) for loss in Loss)
        }
        cyp = self.outcomes[self.cyp].manifest
        return Report(
            "Comparison of methods",
            self.summary(),
            self.tables(),
            self.test,
            self.outcomes[DEFAULT].scores,
            self.ads,
            curves,
            cyp["omega"],
            cyp["topics"],
        )
