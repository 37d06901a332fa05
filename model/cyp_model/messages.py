"""Requests and responses. Validation, the Python API and `openapi.yaml` all follow from these."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from cyp_model.ads import Ad, AdId, Label
from cyp_model.limits import MAX_ADS, MAX_CANDIDATES, MAX_DEPTH, MAX_ID_LENGTH, MAX_LISTS, MAX_QUERY_LENGTH

AdKey = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
AdList = Annotated[list[AdId], Meta(max_length=MAX_DEPTH)]


class Request(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    query: Annotated[str, Meta(max_length=MAX_QUERY_LENGTH)]
    ads: Annotated[dict[AdKey, Ad], Meta(max_length=MAX_ADS)] | None = None
    request_id: Label | None = None
    time: datetime | None = None
    placement: Label | None = None
    device: Label | None = None
    location: Label | None = None
    bucket_key: Label | None = None


class RankRequest(Request, kw_only=True):
    lists: Annotated[list[AdList], Meta(min_length=1, max_length=MAX_LISTS)]


class ComposeRequest(Request, kw_only=True):
    candidates: Annotated[list[AdId], Meta(min_length=1, max_length=MAX_CANDIDATES)]
    max_depth: Annotated[int, Meta(ge=0, le=MAX_DEPTH)] | None = None


class ComposedList(Struct, kw_only=True, gc=False):
    ads: list[str]
    click_yield: float
    click_rates: list[float] | None


class RankedList(ComposedList, kw_only=True):
    index: int


class Response(Struct, kw_only=True, omit_defaults=True, gc=False):
    cold_ads: list[str]
    unknown_ads: list[str]
    ads_scored: int
    unseen_query: bool
    model_version: str
    arm: Literal["active", "candidate"] | None = None


class RankResponse(Response, kw_only=True):
    best: RankedList
    click_yields: list[float]


class ComposeResponse(Response, kw_only=True):
    best: ComposedList
