"""The results of all methods on one pair of logs, as sentences, JSON and a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cyp_model.ads import Ad
from cyp_trainer.builder import max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Estimate, Judge, Table
from cyp_trainer.evaluation.comparison import method_tables
from cyp_trainer.evaluation.comparison.findings import findings, in_words
from cyp_trainer.evaluation.comparison.methods import (
    CYP,
    DEFAULT,
    DESCRIPTIONS,
    VARIANTS,
    Outcome,
    run_methods,
    variant,
)
from cyp_trainer.evaluation.leakage import leakage_warnings
from cyp_trainer.evaluation.report.contents import Report
from cyp_trainer.paper.settings import Loss
from cyp_trainer.progress import Progress, quiet
from cyp_trainer.reading import Events
from cyp_trainer.rivals import RIVALS, Unsupported
from cyp_trainer.settings import Settings

_NO_CHOICES = "the test log has too few queries with several repeated lists"


def compare(
    train: ClickLog,
    test: ClickLog,
    ads: Mapping[str, Ad],
    events: Events | Unsupported | None = None,
    seed: int = 0,
    progress: Progress = quiet,
    only: Sequence[str] = (),
) -> "Comparison":
    """`events` are the training log's single impressions, if it has click times, or why they are unread.

    `only` names the methods to run beside the default model. Otherwise all are run.
    """
    judge = Judge(test)
    names = [DEFAULT, *only] if only else list(DESCRIPTIONS)
    if judge.can_judge_choices and not only:
        names += VARIANTS
    settings = Settings(seed, max(max_depth_for(train, None), max_depth_for(test, None)))
    results = run_methods(dict.fromkeys(names), train, test.lists, ads, events, settings, progress)
    why = "--method leaves it out" if only else f"variants are told apart by their choices, and {_NO_CHOICES}"
    left_out = {name: Unsupported(why) for name in (*RIVALS, *VARIANTS) if name not in results}
    return Comparison(train, test, judge, ads, results | left_out)


@dataclass(eq=False)
class Comparison:
    train: ClickLog
    test: ClickLog
    judge: Judge
    ads: Mapping[str, Ad]
    results: Mapping[str, Outcome | Unsupported]

    def __post_init__(self) -> None:
        self.outcomes = {name: got for name, got in self.results.items() if isinstance(got, Outcome)}
        self.reasons = {name: str(got) for name, got in self.results.items() if name not in self.outcomes}
        self.measures = {name: self.judge.measure(got.scores) for name, got in self.outcomes.items()}
        for name, got in self.outcomes.items():
            # Without rates, a log loss spreads each list's clicks, and is of another kind.
            if got.scores.click_rates is None:
                self.measures[name]["log_loss"] = Estimate()
        # CYP is what `--preset paper` gives: without text, that has no topics.
        self._side = "CTR, TCL" if variant(Loss.WARP, "CTR, TCL") in self.outcomes else "CTR"
        self.cyp = variant(Loss.WARP, self._side)
        names = {shown: self.cyp if shown == CYP else shown for shown in DESCRIPTIONS}
        self._contenders = {
            shown: self.measures[name] for shown, name in names.items() if name in self.measures
        }

    def summary(self) -> list[str]:
        size = self.judge.size
        extent = (
            f"Trained on {self.train.impressions.sum():,.0f} impressions and tested on {size.impressions:,}."
        )
        if self.judge.can_judge_choices:
            extent += f" {size.queries_with_a_choice:,} of {size.queries:,} queries offer a choice of lists."
        return [
            *(f"Warning: {leak}" for leak in leakage_warnings(self.train.source, self.test)),
            self._leader("log_loss", "log loss (predicting clicks)", -1),
            self._leader("rgcy@1", "RGCY@1 (choosing lists)", 1),
            self._leader("rmse", "RMSE (predicting yields)", -1),
            extent,
        ]

    def _leader(self, measure: str, label: str, sign: int) -> str:
        figures = {name: own[measure] for name, own in self._contenders.items() if own[measure].is_defined}
        if not figures:
            return f"{label} is not defined on this test log."
        best = max(figures, key=lambda name: sign * figures[name].value)
        level = [name for name in figures if name != best and (figures[best] - figures[name]).within_noise]
        if len(figures) == 1:
            claim = f"Only {best} has a {label}."
        elif level:
            claim = f"{best} has the best {label}, but its lead over {', '.join(level)} is within noise."
        else:
            claim = (
                f"{best} has the best {label}, and its lead over each method that has one is beyond noise."
            )
        absent = [name for name in DESCRIPTIONS if name not in self._contenders]
        return f"{claim} Not run: {', '.join(absent)}." if absent else claim

    def tables(self) -> list[Table]:
        every = [method_tables.predictions(self._contenders, self.judge.units)]
        if self.judge.can_judge_choices:
            every += [
                method_tables.methods(self._contenders),
                method_tables.against_default(self._contenders),
            ]
        if len(VARIANTS.keys() & self.measures.keys()) > 1:
            every += [
                method_tables.losses_and_sides(self.measures),
                method_tables.other_variants(self.measures),
                method_tables.claims(findings(self.cyp, self.measures), self.measures),
            ]
        every += [method_tables.top_two(self.test, self.outcomes), self._not_run()]
        return [table for table in every if table.rows]

    def _not_run(self) -> Table:
        rows = []
        for reason in dict.fromkeys(self.reasons.values()):
            names = [name for name, own in self.reasons.items() if own == reason]
            listed = [name for name in names if name in RIVALS]
            if len(listed) < len(names):
                listed.append(f"{len(names) - len(listed)} variants of the paper's model")
            rows.append((", ".join(listed), reason))
        terms = {name: DESCRIPTIONS[name] for name in RIVALS if name in self.reasons}
        return Table("Not run", ["Method", "Reason"], rows, "", terms)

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
                claim: {"rgcy@1": difference.to_json(), "verdict": in_words(difference, *method_tables.HOLDS)}
                for claim, difference in claims.items()
            },
            "not_run": self.reasons,
        }

    def report(self) -> Report:
        """The charts by depth and of calibration are the default model's. The others are CYP's, if it ran."""
        has_cyp = self.cyp in self.outcomes
        by_loss = [variant(loss, self._side) for loss in Loss]
        drawn = [method for method in by_loss if method in self.outcomes] or [DEFAULT]
        return Report(
            "Comparison of methods",
            self.summary(),
            self.tables(),
            self.test,
            self.ads,
            scores=self.outcomes[DEFAULT].scores,
            scored_by=DEFAULT,
            manifest=self.outcomes[self.cyp if has_cyp else DEFAULT].manifest,
            manifest_of=CYP if has_cyp else DEFAULT,
            learning_curves={method: self.outcomes[method].manifest["learning_curve"] for method in drawn},
        )
