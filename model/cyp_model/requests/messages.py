"""Requests and responses. Validation, the Python API and `openapi.yaml` all follow from these."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, defstruct

from cyp_model.ads import Ad, AdId, Label, struct_fields
from cyp_model.limits import (
    MAX_ADS,
    MAX_CANDIDATES,
    MAX_COLUMNS,
    MAX_DEPTH,
    MAX_ID_LENGTH,
    MAX_LISTS,
    MAX_POSITION,
    MAX_QUERY_LENGTH,
)
from cyp_model.requests.moment import Moment
from cyp_model.schema import DEFAULT_SCHEMA

MAX_PRICE = 1e15  # Room for any currency in millionths, while sums stay finite.
MAX_EXPLORED = 1_000
MAX_BLOCKED = 10_000

AdKey = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
AdList = Annotated[list[AdId], Meta(max_length=MAX_DEPTH)]
Depth = Annotated[int, Meta(ge=0)]
Scalar = str | int | float | bool | None
FeatureValues = Annotated[dict[str, Scalar | list[Scalar]], Meta(max_length=MAX_COLUMNS)]
Positions = Annotated[list[Annotated[int, Meta(ge=1, le=MAX_POSITION)]], Meta(max_length=MAX_DEPTH)]
Flag = bool | None  # Many clients send null for an option that they have not set.
Price = Annotated[float, Meta(ge=0, le=MAX_PRICE)]
Share = Annotated[float, Meta(ge=0, le=1)]


def _doc(description: str) -> Meta:
    return Meta(description=description)


class Mix(Struct, kw_only=True, forbid_unknown_fields=True, frozen=True, gc=False):
    """Maximises a weighted sum of what one impression is expected to bring."""

    clicks: Price = 0.0
    revenue: Price = 0.0
    conversions: Price = 0.0
    value: Annotated[Price, _doc("The weight of the conversions' value.")] = 0.0


ObjectiveOption = Literal["clicks", "revenue", "conversions", "value"] | Mix


class Explore(Struct, kw_only=True, forbid_unknown_fields=True, frozen=True, gc=False):
    """How often to show a list drawn evenly from the near-best ones, and which those are."""

    rate: Annotated[Share, _doc("The share of requests that draw.")] = 0.1
    within: Annotated[Share, _doc("How far under the best score a list may be, as a share of it.")] = 0.3
    lists: Annotated[int, Meta(ge=1, le=MAX_EXPLORED), _doc("The most lists to draw from.")] = 20
    optimism: Annotated[
        float, Meta(ge=0, le=10), _doc("With live learning: how far to favour new ads that are in doubt.")
    ] = 0.0


AuctionRule = Literal["second_price", "vcg", "first_price"]
DEFAULT_RULE: AuctionRule = "second_price"


class Auction(Struct, kw_only=True, forbid_unknown_fields=True, frozen=True, gc=False):
    """How to price each shown ad's click."""

    rule: AuctionRule | None = DEFAULT_RULE
    reserve: Annotated[
        Price | dict[AdKey, Price] | None,
        _doc("The lowest price, for every ad or by ad id. An ad that bids less is not shown."),
    ] = 0.0


_RequestColumns: Any = defstruct("RequestColumns", struct_fields("request"), kw_only=True, gc=False)


class Request(_RequestColumns, Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    query: Annotated[str, Meta(max_length=MAX_QUERY_LENGTH), _doc("Empty for a page with no search.")]
    ads: Annotated[
        Annotated[dict[AdKey, Ad], Meta(max_length=MAX_ADS)] | None,
        _doc("Text and advertiser by ad id, for ads that are new or have changed."),
    ] = None
    request_id: Annotated[Label | None, _doc("Unique to the search. `explore` needs it.")] = None
    time: Annotated[Moment | None, _doc("ISO 8601 or epoch. Now by default, and UTC without a zone.")] = None
    features: Annotated[FeatureValues | None, _doc("Values for the model's own columns, by name.")] = None
    positions: Annotated[Positions | None, _doc("Each slot's place on the page; 1, 2, 3... by default.")] = (
        None
    )
    bucket_key: Annotated[Label | None, _doc("Keeps a user on one arm of a traffic split.")] = None
    bids: Annotated[dict[AdKey, Price] | None, _doc("The most that each ad pays for a click.")] = None
    objective: Annotated[ObjectiveOption | None, _doc("What to maximise; clicks by default.")] = None
    auction: Annotated[Auction | None, _doc("Add `prices` to `best`. `objective` must count revenue.")] = None
    explore: Annotated[bool | Explore | None, _doc("Sometimes answer with a near-best list.")] = False
    log: Annotated[Flag, _doc("Add `log`: a row for the click log.")] = False
    explain: Annotated[Flag, _doc("Add `explanation`: the parts of each slot's score in `best`.")] = False
    click_scores: Annotated[Flag, _doc("Add each ad's position-normalised click rate.")] = False
    relevances: Annotated[Flag, _doc("Add each ad's relevance to the query, from 0 to 1.")] = False
    min_relevance: Annotated[Share | None, _doc("Show no ad whose relevance is lower.")] = 0.0

    def has_options(self) -> bool:
        reports = self.log or self.explain or self.click_scores or self.relevances
        return bool(self.objective or self.explore or self.min_relevance or reports)


class RankRequest(Request, kw_only=True):
    lists: Annotated[list[AdList], Meta(min_length=1, max_length=MAX_LISTS), _doc("Ad ids, top first.")]


class ComposeRequest(Request, kw_only=True):
    candidates: Annotated[list[AdId], Meta(min_length=1, max_length=MAX_CANDIDATES), _doc("Ad ids.")]
    min_depth: Annotated[Depth | None, _doc("The fewest ads to show.")] = 0
    max_depth: Annotated[
        Depth | None, _doc("The most ads to show, within `positions` or else the model's.")
    ] = None
    one_per_advertiser: Annotated[Flag, _doc("Show one of the ads that share an account or domain.")] = False
    blocked_domains: Annotated[
        Annotated[list[AdKey], Meta(max_length=MAX_BLOCKED)] | None,
        _doc("Show no ad of these domains or their subdomains."),
    ] = None
    pinned: Annotated[
        Annotated[dict[AdKey, Annotated[int, Meta(ge=1, le=MAX_DEPTH)]], Meta(max_length=MAX_DEPTH)] | None,
        _doc("The slot, from 1, that a candidate must have, by ad id."),
    ] = None
    min_click_rate: Annotated[Share | None, _doc("The lowest predicted click rate of any slot.")] = 0.0


class ComposedList(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The list to show."""

    ads: list[str]
    click_yield: Annotated[float, _doc("Expected clicks per impression.")]
    click_rates: Annotated[list[float] | None, _doc("Of each slot; null if the model cannot tell them.")]
    conversion_rates: Annotated[
        list[float] | None, _doc("Of each ad, given a click, if the model knows.")
    ] = None
    conversion_values: Annotated[list[float] | None, _doc("What each one's conversion is worth.")] = None
    score: Annotated[float | None, _doc("With `objective`: its value for this list.")] = None
    revenue: Annotated[float | None, _doc("Expected per impression, if `objective` counts it.")] = None
    conversions: Annotated[float | None, _doc("Expected per impression, if `objective` counts them.")] = None
    value: Annotated[float | None, _doc("Their expected value, if `objective` counts it.")] = None
    prices: Annotated[list[float] | None, _doc("With `auction`: what each ad pays for a click.")] = None
    charged: Annotated[float | None, _doc("With `auction`: the expected charge per impression.")] = None


class RankedList(ComposedList, kw_only=True):
    """The list to show."""

    index: Annotated[int | None, _doc("Its place in `lists`; null if `min_relevance` bars them all.")]


class Constraints(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The options of a request to compose that limit its answer."""

    max_depth: int
    min_depth: int = 0
    one_per_advertiser: bool = False
    blocked_domains: list[str] | None = None
    pinned: dict[str, int] | None = None
    min_click_rate: float = 0.0


class LoggedAuction(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A request's `auction`. Reserves by ad have a key of their own, so that each column has one type."""

    rule: AuctionRule
    reserve: float = 0.0
    reserves: dict[str, float] | None = None


_LoggedColumns: Any = defstruct(
    "LoggedColumns", [(name, str | None) for name in DEFAULT_SCHEMA.names("request")], kw_only=True, gc=False
)


class LogRow(_LoggedColumns, Struct, kw_only=True, omit_defaults=True, gc=False):
    """A row of a click log, once `clicks` is added."""

    request_id: Annotated[str, _doc("The request's, or a new one if it had none.")]
    time: datetime
    query: str
    features: FeatureValues | None = None
    ads: Annotated[list[str], _doc("The list to show.")]
    positions: list[int] | None = None
    ad_features: Annotated[list[dict[str, Any]] | None, _doc("What was sent for each of `ads`.")] = None
    ad_texts: Annotated[list[Ad | None] | None, _doc("The text that was sent for each of `ads`.")] = None
    click_rates: Annotated[list[float] | None, _doc("As predicted for each of `ads`.")] = None
    propensity: float
    ad_propensities: Annotated[
        list[float] | None, _doc("With `explore`: the chance that each of `ads` was shown, in any slot.")
    ] = None
    model_version: str
    delta: Annotated[int | None, _doc("With live learning: the latest change that was applied.")] = None
    arm: Annotated[Literal["active", "candidate"] | None, _doc("From the service.")] = None
    bucket_key: str | None = None
    candidate_share: Annotated[float | None, _doc("Of the traffic split, if the key took part in one.")] = (
        None
    )
    lists: list[list[str]] | None = None
    candidates: list[str] | None = None
    offered_features: Annotated[dict[str, Any] | None, _doc("And for the other ads, by id.")] = None
    offered_positions: Annotated[list[int] | None, _doc("The request's, if some stayed empty.")] = None
    bids: dict[str, float] | None = None
    objective: Annotated[Mix | None, _doc("Always as weights, so that the column has one type.")] = None
    constraints: Constraints | None = None
    min_relevance: float | None = None
    auction: LoggedAuction | None = None
    prices: Annotated[list[float] | None, _doc("With `auction`: what each of `ads` pays a click.")] = None


class Contribution(Struct, gc=False):
    """What one family of features adds to a slot's score."""

    name: str
    about: Annotated[str, _doc("The values that it read here.")]
    part: Literal["LB", "FM", "IM"]
    score: float


class Topic(Struct, kw_only=True, gc=False):
    words: list[str]
    weight: float


class SlotExplanation(Struct, kw_only=True, gc=False):
    ad: str
    click_rate: float | None
    score: Annotated[float, _doc("The sum of `parts`. The click rate is its logistic.")]
    parts: Annotated[dict[str, float], _doc("LB (biases), FM (features) and IM (query-ad interaction).")]
    features: Annotated[list[Contribution], _doc("The largest, whatever their sign.")]
    topics: Annotated[list[Topic], _doc("The ad's largest topics, from its text.")]


class Explanation(Struct, kw_only=True, gc=False):
    slots: list[SlotExplanation]
    list_score: Annotated[float, _doc("What the paper preset adds once for the list; otherwise 0.")]


class Response(Struct, kw_only=True, omit_defaults=True, gc=False):
    cold_ads: Annotated[list[str], _doc("Ads with no click history.")]
    unknown_ads: Annotated[list[str], _doc("Cold ads with no text or known advertiser either.")]
    ads_scored: int
    unseen_query: bool
    unseen_placement: Annotated[str | None, _doc("The placement, if training never saw it.")] = None
    unknown_features: Annotated[list[str] | None, _doc("Those that were sent, and ignored.")] = None
    missing_features: Annotated[list[str] | None, _doc("The model's, that the request or any ad lacks.")] = (
        None
    )
    model_version: str
    delta: Annotated[int | None, _doc("With live learning: the latest change that was applied.")] = None
    arm: Annotated[Literal["active", "candidate"] | None, _doc("Under a traffic split.")] = None
    propensity: Annotated[float | None, _doc("With `explore`: the chance that `best` was chosen.")] = None
    log: LogRow | None = None
    explanation: Explanation | None = None
    click_scores: dict[str, float] | None = None
    relevances: dict[str, float] | None = None


class RankResponse(Response, kw_only=True):
    best: RankedList
    click_yields: Annotated[list[float], _doc("Of each list, in order.")]
    scores: Annotated[list[float] | None, _doc("With `objective`: its value for each list.")] = None


class ComposeResponse(Response, kw_only=True):
    best: ComposedList
    exact: Annotated[bool, _doc("Whether the best list, and its prices if it has any, are proved right.")]
