"""The playground: a static page that calls the scoring routes, and a search for stored ads to try them on."""

from collections.abc import Callable
from importlib.resources import files
from itertools import pairwise
from pathlib import PurePath
from random import Random

import msgspec
import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.features.tokens import tokenise_all
from cyp_model.kernels.hashing import pack, pack_texts
from cyp_model.limits import MAX_QUERY_LENGTH
from cyp_model.schema.text import normalise
from cyp_service.auth import BearerGuard
from cyp_service.settings import ServiceSettings

POOL_SIZE = 12
EXAMPLES = 6
_SAMPLED_ADS = 60
_PHRASE_WEIGHT = 2  # Two of the query's words side by side say more than the same words apart.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {"content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


class ShopperColumn(msgspec.Struct):
    name: str
    kind: str
    values: list[str]  # to choose from. A model holds only hashes, so they come from the settings.


class PriceColumn(msgspec.Struct):
    name: str
    usual: float


class Pool(msgspec.Struct):
    ads: dict[str, Ad]
    has_text: bool  # Without any, no query can match, so `ads` are just the first that are stored.
    examples: list[str]
    max_depth: int
    has_click_rates: bool
    takes_feedback: bool
    shopper: list[ShopperColumn]
    price: PriceColumn | None


class AdSearch:
    """Stands in for an ad server's retrieval, over the titles and keywords of one version's ads."""

    def __init__(self, ranker: Ranker) -> None:
        self.version = ranker.version
        self.ids = []
        names = [column.name for column in ranker.model.schema.ad_description]
        texts = []
        for ad_id, text in ranker.encoder.stored:
            lines = dict(zip(names, text.split(b"\n"), strict=False))
            self.ids.append(ad_id)
            texts.append(b" ".join([lines["title"], lines["keyword"]]).strip() or lines["body"])
        counts, tokens = tokenise_all(*pack(texts))
        self._words = tokens.keys  # uint64 (words,): every ad's, end to end
        self._rows = np.repeat(np.arange(len(texts)), counts)  # (words,): the ad that each is in
        self.has_text = len(self._words) > 0

    def closest(self, query: str) -> list[str]:
        """The ads that share a whole word with the query. Rare words and phrases count most."""
        # In pieces, since only so many words of one text are read.
        _, tokens = tokenise_all(*pack_texts(normalise(query).split()))
        asked = tokens.keys.tolist()
        shared = np.flatnonzero(np.isin(self._words, tokens.keys))
        places = {word: shared[self._words[shared] == np.uint64(word)] for word in set(asked)}
        relevance = np.zeros(len(self.ids))
        for found in places.values():
            self._credit(relevance, found, 1)
        for first, second in set(pairwise(asked)):
            found = np.intersect1d(places[first] + 1, places[second], assume_unique=True)
            self._credit(relevance, found[self._rows[found - 1] == self._rows[found]], _PHRASE_WEIGHT)
        best = np.argsort(-relevance, kind="stable")[:POOL_SIZE]
        return [self.ids[row] for row in best if relevance[row] > 0]

    def _credit(self, relevance: np.ndarray, places: np.ndarray, weight: float) -> None:
        rows = np.unique(self._rows[places])
        relevance[rows] += weight * np.log((len(self.ids) + 1) / max(1, len(rows)))


def router(settings: ServiceSettings, active: Callable[[], Ranker], guard: BearerGuard | None) -> APIRouter:
    """The page holds no data and needs no key. It asks for one when the routes that it calls do."""
    routes = APIRouter(include_in_schema=False)
    for file in files("cyp_service").joinpath("static").iterdir():
        suffix = PurePath(file.name).suffix
        if suffix in _MEDIA_TYPES:
            path = "/playground" if suffix == ".html" else f"/playground/{file.name}"
            routes.add_api_route(path, _serving(file.read_bytes(), _MEDIA_TYPES[suffix]))
    latest: AdSearch | None = None

    @routes.get("/playground/")
    async def without_slash() -> Response:
        return RedirectResponse("../playground")

    @routes.get("/playground/pool")
    def pool(request: Request, query: str = "") -> Response:
        nonlocal latest
        if guard:
            guard.check(dict(request.headers.raw))
        ranker = active()
        search = latest
        if search is None or search.version != ranker.version:
            search = AdSearch(ranker)
            latest = search
        found = _pool(settings, ranker, search, query[:MAX_QUERY_LENGTH])
        return Response(msgspec.json.encode(found), media_type="application/json")

    return routes


def _serving(content: bytes, media_type: str) -> Callable[[], Response]:
    return lambda: Response(content, headers=_HEADERS, media_type=media_type)


def _pool(settings: ServiceSettings, ranker: Ranker, search: AdSearch, query: str) -> Pool:
    found = search.closest(query) if search.has_text else search.ids[:POOL_SIZE]
    ads = dict(zip(found, ranker.encoder.ads(found), strict=True))
    sample = Random(0).sample(search.ids, min(len(search.ids), _SAMPLED_ADS))
    return Pool(
        ads=ads,
        has_text=search.has_text,
        examples=_examples(ranker, ranker.encoder.ads(sample)),
        max_depth=ranker.max_depth,
        has_click_rates=ranker.has_click_rates,
        takes_feedback=settings.playground_feedback,
        shopper=[
            ShopperColumn(column.name, column.kind, settings.playground_values.get(column.name, []))
            for column in ranker.model.schema.features
            if column.level == "request" and column.kind != "id"
        ],
        price=_price_column(ranker),
    )


def _price_column(ranker: Ranker) -> PriceColumn | None:
    """The ads' number that is called a price, with about its median in training."""
    for feature in ranker.model.manifest.get("features", ()):
        deciles = feature["distribution"]["marks"]
        is_ads_number = feature["kind"] == "number" and feature["level"] != "request"
        if is_ads_number and "price" in feature["name"].lower() and deciles:
            return PriceColumn(feature["name"], float(f"{deciles[len(deciles) // 2]:.2g}"))
    return None


def _examples(ranker: Ranker, ads: list[Ad]) -> list[str]:
    """A model holds no query, so these are ads' keywords or titles; first those that were searched for."""
    phrases = list(dict.fromkeys(ad.keyword or " ".join((ad.title or "").split()[:4]) for ad in ads))
    return [phrases[n] for n in np.argsort(ranker.unseen(phrases), kind="stable") if phrases[n]][:EXAMPLES]
