"""Which features the sums keep, and what the log's spelling says of their levels.

Training settles kinds and levels from all the days that it reads, as it does from a raw log. Sums give every
feature for each ad, so a file's metadata says where the log did otherwise.
"""

from collections.abc import Collection

from cyp_model.errors import CypError
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace

# By feature: "request" if the log gives it once a list, "slot" if under `ad_features`, and otherwise None.
Levels = dict[str, str | None]


def of_run(work: Workspace, survey: Survey) -> Levels:
    """A feature that the log lacks may be the ads file's, since `cyp train` takes the same names."""
    absent = [name for name in work.options.logged_features if name not in survey.columns]
    if absent:
        work.options.warn(f"Features that these files lack, so the sums do too: {', '.join(absent)}")
    levels: Levels = {name: None for name in work.options.logged_features if name in survey.columns}
    levels |= dict.fromkeys(levels.keys() & survey.of_requests, "request")
    levels |= dict.fromkeys(levels.keys() & survey.of_ads, "slot")
    if work.options.conversions:
        levels["conversions"] = None
    return levels


def of_folder(work: Workspace, survey: Survey, stored: Levels, dropped: Collection[str]) -> Levels:
    """The folder's features after the run. Raises CypError if the run would lose one, or change its level."""
    options = work.options
    kept = {name: level for name, level in stored.items() if name not in dropped}
    for name in kept:
        is_named = options.conversions if name == "conversions" else name in options.logged_features
        if not is_named:
            remedy = "--conversions COLUMN" if name == "conversions" else f"--feature {name}"
            raise CypError(
                f"The folder keeps {name}, and this run would leave it out. "
                f"Pass {remedy}, or --drop-feature {name} to keep no more of it."
            )
    stated = {column.name for column in options.own_columns if column.level}
    for name, level in of_run(work, survey).items():
        if name not in kept or name in stated or level == "slot":
            kept[name] = level
        elif kept[name] == "request" and level is None and "ads" in survey.columns:
            raise _unclear_level(name)
    return kept


def refuse_mixed_spellings(work: Workspace, surveys: list[Survey]) -> None:
    """For parts of a log that were read apart. One whose lists have a single ad shows no spelling."""
    telling = [survey for survey in surveys if survey.deepest["per_list"] > 1]
    for name, _, level in work.options.own_columns:
        spellings = {name in survey.of_requests for survey in telling if name in survey.columns}
        if len(spellings) > 1 and not level:
            raise _unclear_level(name)


def _unclear_level(name: str) -> CypError:
    """In a few rows, a request's list of categories may be as long as its list of ads by chance."""
    return CypError(
        f"Some files give {name} once for a list, and others seem to give it for each ad. "
        f"Say which it is, with --feature {name}:request or --feature {name}:slot."
    )
