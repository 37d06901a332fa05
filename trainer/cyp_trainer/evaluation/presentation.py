"""An assessment as sentences, tables, a report and JSON."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from cyp_trainer.evaluation.assessment import Assessment
from cyp_trainer.evaluation.baseline import POSITION_ALONE
from cyp_trainer.evaluation.bootstrap import Estimate
from cyp_trainer.evaluation.calibration import calibration_curve
from cyp_trainer.evaluation.measures import MEASURES, OF_CHOICES, OF_PREDICTIONS, explained
from cyp_trainer.evaluation.report.contents import Report
from cyp_trainer.evaluation.result_table import Table
from cyp_trainer.evaluation.slices import too_many_or_few
from cyp_trainer.evaluation.verdict import where_weak

WEAKEST_SHOWN = 5
NOTABLE_MISS = 0.05  # of all clicks
_BY_KIND = ("click_gain", "rgcy@1", "rmse")


def summary(result: Assessment) -> list[str]:
    """Paragraphs, of which the first is the verdict."""
    first, *others = result.verdicts
    opening = [f"{first.sentence}.", where_weak(result.weaknesses)]
    calibration = result.measures["calibration"]
    low, high = calibration.interval or (1, 1)
    if abs(calibration.value - 1) > NOTABLE_MISS and not low <= 1 <= high:
        opening.append(f"Over the whole log the model predicts {too_many_or_few(calibration.value)}.")
    if result.leaks:
        opening.append("The model may have been trained on this log, so do not rely on these figures.")
    size = result.judge.size
    extent = (
        f"Model {result.ranker.version} on {size.impressions:,} impressions of {size.lists:,} distinct lists."
    )
    if result.judge.can_judge_choices:
        extent += f" {size.queries_with_a_choice:,} of {size.queries:,} queries offer a choice of lists."
    else:
        extent += " Too few queries have several repeated lists to judge how it chooses among them."
    return [" ".join(opening), *(f"{other.sentence}." for other in others), extent]


def tables(result: Assessment, every_slice: bool = False) -> list[Table]:
    """The slices by own columns are many, so only `every_slice` shows those that are not weak."""
    test = result.ab_test
    found = [test.table(name) for name in test.challengers] if test else []
    found.append(_predictions(result))
    if result.off_policy:
        found.append(result.off_policy.table())
    if result.judge.can_judge_choices:
        found += (
            [_gain_alone(result)] if _is_mostly_luck(result) else [_choices(result), _kinds_of_list(result)]
        )
    if result.weaknesses:
        found.append(_weakest(result))
    slices = _slices(result, every_slice)
    return [*found, slices] if slices.rows else found


def _predictions(result: Assessment) -> Table:
    reference = result.reference
    rows: list[list[str | Estimate]] = []
    names = [name for name in OF_PREDICTIONS if result.measures[name].is_defined]
    for name in names:
        ours = result.measures[name]
        theirs = result.reference_measures[name]
        rows.append([MEASURES[name].heading, ours, theirs, replace(ours - theirs, form="+.5f")])
    meaning = "The predictions that the log holds."
    if reference.name == POSITION_ALONE:
        meaning = "This log's own click rate at each position, whatever the ad."
    elif reference.got_offsets:
        meaning += " They got an offset for each position and placement, fitted to this log."
    heading = "Position alone" if reference.name == POSITION_ALONE else reference.name
    return Table(
        "Predicting clicks",
        ("Measure", "Model", heading, "Difference"),
        rows,
        f"Brackets hold 95% intervals over {result.judge.units}, and differences are paired.",
        explained(names) | {heading: meaning},
    )


def _is_mostly_luck(result: Assessment) -> bool:
    """A regret above the log's whole yield means that each query's best list is merely its luckiest."""
    return result.measures["regret"].value > result.log.clicks.sum() / result.log.impressions.sum()


def _gain_alone(result: Assessment) -> Table:
    """It is the one measure of choice that does not need to know the best list."""
    return Table(
        "Choosing among the logged lists",
        ("Measure", "Model"),
        [(MEASURES["click_gain"].heading, result.measures["click_gain"])],
        "Lists were shown too seldom to tell the best from the luckiest, so the other measures are hidden.",
        explained(["click_gain"]),
    )


def _choices(result: Assessment) -> Table:
    names = [name for name in OF_CHOICES if result.measures[name].is_defined]
    heading = result.baseline or "At random"
    theirs = result.reference_measures if result.baseline else result.constant_measures
    return Table(
        "Choosing among the logged lists",
        ("Measure", "Model", heading),
        [(MEASURES[name].heading, result.measures[name], theirs[name]) for name in names],
        "Brackets hold 95% intervals over queries. Clicks are noisy, so even a perfect model has regret.",
        explained(names),
    )


def _kinds_of_list(result: Assessment) -> Table:
    return Table(
        "Choosing, by kind of list",
        ("Lists", "Impressions", *(MEASURES[name].label for name in _BY_KIND)),
        [
            (
                kind.replace("_", " "),
                f"{part.size.impressions:,}",
                *(part.measures[name] for name in _BY_KIND),
            )
            for kind, part in result.kinds_of_list.items()
        ],
        "A list is ranked against those of its own kind alone. A figure is n/a where there is no choice.",
        explained(_BY_KIND) | {"Cold ads": "The list has an ad with no click history."},
    )


def _weakest(result: Assessment) -> Table:
    return Table(
        "The weakest slices",
        ("Slice", "Ads shown", "What is wrong"),
        [
            (part.label, f"{part.shown.value:,.0f}", fault)
            for part, fault, _ in result.weaknesses[:WEAKEST_SHOWN]
        ],
        f"The costliest first. Each is beyond what luck would give among {len(result.slices)} slices.",
    )


def _slices(result: Assessment, every_slice: bool) -> Table:
    own = {column.name for column in result.ranker.model.schema.added}
    shown = [part for part in result.slices if every_slice or part.column not in own]
    meaning = f"share of log loss saved against {result.reference.name}."
    note = f"The gain is the {meaning}"
    if len(shown) < len(result.slices):
        note += " --json and --report also slice by each feature."
    terms = {"Gain": f"The {meaning} Higher is better.", "Cold": "An ad with no click history."}
    return Table(
        "Slices",
        ("Slice", "Ads shown", "Gain", MEASURES["calibration"].label),
        [(part.label, f"{part.shown.value:,.0f}", part.gain, part.calibration) for part in shown],
        "" if every_slice else note,
        terms | explained(["calibration"]),
    )


def report(result: Assessment) -> Report:
    manifest = result.ranker.model.manifest
    name = f"Model {result.ranker.version}"
    return Report(
        f"Evaluation of model {result.ranker.version}",
        [*summary(result), *(f"Warning: {warning}" for warning in result.warnings)],
        tables(result, every_slice=True),
        result.log,
        result.ads,
        scores=result.scores,
        scored_by=name,
        manifest=manifest,
        manifest_of=name,
        learning_curves={name: manifest.get("learning_curve", [])},
    )


def to_json(result: Assessment) -> dict[str, Any]:
    first = result.verdicts[0]
    reference = result.reference
    predicted, observed = calibration_curve(result.log, result.scores)
    differences = {name: own - result.reference_measures[name] for name, own in result.measures.items()}
    return {
        "verdict": first.word,
        "verdict_basis": first.basis,
        "verdict_gain": first.gain.to_json(),
        "summary": summary(result),
        "model_version": result.ranker.version,
        **result.judge.size._asdict(),
        "measures": _figures(result.measures),
        "baseline": {
            "column": result.baseline,
            "position_offsets": reference.got_offsets,
            "log_loss_gain": result.log_loss_gain.to_json(),
            "measures": _figures(result.reference_measures),
            "model_minus_baseline": _figures(differences),
        },
        "constant_score": _figures(result.constant_measures),
        "calibration_curve": {"predicted": predicted.tolist(), "observed": observed.tolist()},
        "slices": {
            kind: part.size._asdict() | {"measures": _figures(part.measures)}
            for kind, part in result.kinds_of_list.items()
        },
        "slices_by_column": {
            column: {part.name: part.to_json() for part in parts}
            for column, parts in groupby(result.slices, lambda part: part.column)
        },
        "weakest_slices": [
            {"column": part.column, "value": part.name, "fault": fault}
            for part, fault, _ in result.weaknesses
        ],
        "ab_test": result.ab_test and result.ab_test.to_json(),
        "off_policy": result.off_policy and result.off_policy.to_json(),
        "warnings": result.warnings,
    }


def _figures(measures: Mapping[str, Estimate]) -> dict[str, Any]:
    return {name: figure.to_json() for name, figure in measures.items()}
