"""Single impressions, for the temporal click model and off-policy evaluation."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading import arrays, impressions, rows
from cyp_trainer.reading.columns import DECISION
from cyp_trainer.reading.log import describe
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.paths import Paths, find_files
from cyp_trainer.reading.times import MICROSECONDS
from cyp_trainer.reading.workspace import open_workspace

EXTRAS = ("click_time", "propensity", *DECISION)


@dataclass(frozen=True, eq=False)
class Events:
    log: ClickLog  # a row an impression, in order of time; `time` is exact to the second
    request_ids: list[str | None]
    click_time: np.ndarray  # float64 a slot: epoch seconds, NaN where there is none
    propensity: np.ndarray  # float64 a row: NaN where there is none
    fields: dict[str, list[str | None]]  # by name in DECISION, a row each; the nested ones as JSON text

    def __len__(self) -> int:
        return len(self.log)

    def decision(self, row: int) -> dict[str, Any]:
        """The fields that the row has, decoded, under the names that a request gives them."""
        texts = {name: text for name, column in self.fields.items() if (text := column[row]) is not None}
        return {name: _decode(name, text) for name, text in texts.items()}


def _decode(name: str, text: str) -> Any:
    if not text.startswith(("[", "{")):
        return text.split("|") if name == "candidates" else text
    value = json.loads(text)
    # Parquet stores objects with the keys of every row, and nulls for those that a row lacks.
    return (
        {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value
    )


def read_events(paths: Paths, options: ReadOptions | None = None) -> Events:
    with open_workspace(options or ReadOptions(), find_files(paths)) as work:
        survey = rows.open_log(work, EXTRAS)
        impressions.load(work, survey, kept_apart=True, extras=EXTRAS)
        table = work.arrow("FROM impressions ORDER BY time, request_id, query, ads, clicks")
        source = describe(work, survey, table)
    if pc.max(table["impressions"]).as_py() != 1:
        raise CypError("The log holds counts, not single impressions. Give the log that they came from.")
    log = replace(arrays.to_log(table), source=source)
    return Events(
        log,
        request_ids=table["request_id"].to_pylist(),
        click_time=pc.list_flatten(table["click_time"]).to_numpy() / MICROSECONDS,
        propensity=table["propensity"].to_numpy(),
        fields={name: table[name].to_pylist() for name in DECISION},
    )
