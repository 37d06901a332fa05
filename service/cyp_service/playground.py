"""The playground: a static page that calls the scoring routes, and a search for stored ads to try them on."""

import re
from collections.abc import Callable
from importlib.resources import files
from itertools import islice
from random import Random

import msgspec
import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.features.tokens import words
from cyp_model.kernels.hashing import Strings, pack, utf8
from cyp_model.limits import MAX_QUERY_LENGTH
from cyp_service.auth import BearerGuard

POOL_SIZE = 12
EXAMPLES = 6
_SAMPLED_ADS = 60
_MAX_WORDS = 8
_MAX_HITS = 20_000  # of one word; past this it tells ads apart too little to matter
_FILES = {"": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {"content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


class Pool(msgspec.Struct):
    ads: dict[str, Ad]
    examples: list[str]
    max_depth: int


def router(ranker: Callable[[], Ranker], guard: BearerGuard | None) -> APIRouter:
    """The page holds no data and needs no key. It asks for one when the routes that it calls do."""
    routes = APIRouter(include_in_schema=False)
    for suffix, media_type in _FILES.items():
        routes.add_api_route(f"/playground{suffix}", _file(f"playground{suffix or '.html'}", media_type))

    @routes.get("/")
    async def home() -> Response:
        return RedirectResponse("playground")

    @routes.get("/playground/pool")
    def pool(request: Request, query: str = "") -> Response:
        if guard:
            guard.check(dict(request.headers.raw))
        return Response(msgspec.json.encode(_pool(ranker(), query)), media_type="application/json")

    return routes


def _file(name: str, media_type: str) -> Callable[[], Response]:
    content = files("cyp_service").joinpath("static", name).read_bytes()
    return lambda: Response(content, headers=_HEADERS, media_type=media_type)


def _pool(ranker: Ranker, query: str) -> Pool:
    ids, texts = zip(*ranker.encoder.stored, strict=True)
    found = [ids[row] for row in _closest(pack(texts), query[:MAX_QUERY_LENGTH])]
    ads = dict(zip(found, ranker.encoder.ads(found), strict=True))
    sample = ranker.encoder.ads(Random(0).sample(ids, min(len(ids), _SAMPLED_ADS)))
    return Pool(ads, _examples(ranker, sample), ranker.max_depth)


def _closest(texts: Strings, query: str) -> list[int]:
    """Stands in for an ad server's retrieval: the ads whose text has the query's rarest words."""
    count = len(texts.starts) - 1
    relevance = np.zeros(count)
    for word in words(query)[:_MAX_WORDS]:
        matches = re.finditer(re.escape(utf8(word)), texts.data.data)
        hits = [match.start() for match in islice(matches, _MAX_HITS)]
        rows = np.unique(np.searchsorted(texts.starts, hits, "right") - 1)
        relevance[rows] += np.log((count + 1) / max(1, len(rows)))
    return np.argsort(-relevance, kind="stable")[:POOL_SIZE].tolist()


def _examples(ranker: Ranker, ads: list[Ad]) -> list[str]:
    """A model holds no query, so these are ads' keywords or titles; first those that were searched for."""
    phrases = list(dict.fromkeys(ad.keyword or " ".join((ad.title or "").split()[:4]) for ad in ads))
    return [phrases[n] for n in np.argsort(ranker.unseen(phrases), kind="stable") if phrases[n]][:EXAMPLES]
