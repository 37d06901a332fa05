"""A decision as a row of a click log, and the way back from the row to its request."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from cyp_model.options.objective import mix_of
from cyp_model.requests.decoding import build_request
from cyp_model.requests.messages import ComposeRequest, Constraints, LogRow, RankRequest
from cyp_model.scene import Scene, with_zone

_SEARCH = ("request_id", "time", "query", "placement", "device", "location", "bids", "objective")


def log_row(scene: Scene, shown: list[str], propensity: float) -> LogRow:
    request, bids = scene.request, scene.request.bids
    moment = with_zone(request.time or datetime.fromtimestamp(scene.time, UTC))
    row = LogRow(
        request_id=_text(request.request_id) or uuid.uuid4().hex,
        time=datetime.combine(moment.date(), moment.timetz()),  # msgspec encodes no subclass.
        query=request.query,
        placement=_text(request.placement),
        device=_text(request.device),
        location=_text(request.location),
        ads=shown,
        propensity=propensity,
        model_version=scene.ranker.version,
        bids={ad: bids[ad] for ad in scene.ids if ad in bids} or None if bids else None,
        objective=mix_of(request.objective) if request.objective else None,
    )
    if isinstance(request, RankRequest):
        row.lists = [list(map(str, ads)) for ads in request.lists]
    elif isinstance(request, ComposeRequest):
        limits = {name: getattr(request, name) or None for name in Constraints.__struct_fields__}
        limits["max_depth"] = scene.ranker.depth_limit(request.max_depth)
        row.candidates, row.constraints = scene.ids, Constraints(**_without_nulls(limits))
    return row


def request_of(row: Mapping[str, Any], **options: Any) -> RankRequest | ComposeRequest:
    """The request that a logged row answered, without `explore`. A row holds no ad text: pass `ads`."""
    row = _without_nulls(row)
    fields = {name: row[name] for name in _SEARCH if name in row}
    if "lists" in row:
        return build_request(RankRequest, **fields | {"lists": row["lists"]} | options)
    fields |= {"candidates": row.get("candidates"), **row.get("constraints", {})}
    return build_request(ComposeRequest, **fields | options)


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A table gives each row the keys of every row, and nulls for those that it lacks."""
    return {
        name: _without_nulls(value) if isinstance(value, Mapping) else value
        for name, value in fields.items()
        if value is not None
    }


def _text(label: str | int | None) -> str | None:
    return None if label is None else str(label)
