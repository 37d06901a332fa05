"""The words of queries and ads, and what each means to a user."""

from itertools import product
from typing import NamedTuple

import numpy as np


class Phrase(NamedTuple):
    text: str
    effect: float = 0.0  # added to the log odds of a click
    price: int = 0  # -1 speaks of low prices, +1 of quality
    research: bool = False  # the user wants to read, not to buy


def values_of(phrases: list[Phrase], field: str) -> np.ndarray:
    return np.array([getattr(phrase, field) for phrase in phrases])


_CITIES = (
    "london, leeds, bristol, glasgow, cardiff, dublin, belfast, york, oxford, bath, boston, chicago, "
    "denver, austin, seattle, miami, dallas, atlanta, portland, phoenix, houston, detroit, memphis, "
    "orlando, tampa, toronto, ottawa, calgary, montreal, halifax, sydney, perth, brisbane, adelaide, "
    "hobart, darwin, auckland, nelson, durban, singapore"
)

QUERY_OPENINGS = [
    Phrase(""),
    Phrase("buy", 0.5),
    Phrase("order", 0.4),
    Phrase("find", 0.1),
    Phrase("cheap", 0.3, -1),
    Phrase("discount", 0.3, -1),
    Phrase("affordable", 0.2, -1),
    Phrase("luxury", 0.1, 1),
    Phrase("best", 0.0, 1),
    Phrase("top rated", 0.0, 1),
    Phrase("compare", -0.2, research=True),
    Phrase("how to choose", -0.7, research=True),
    Phrase("types of", -0.8, research=True),
]
QUERY_ENDINGS = [
    Phrase(""),
    Phrase("online", 0.2),
    Phrase("near me", 0.2),
    Phrase("today", 0.3),
    Phrase("prices", 0.1),
    Phrase("sale", 0.3, -1),
    Phrase("deals", 0.3, -1),
    Phrase("reviews", -0.5, research=True),
    Phrase("guide", -0.6, research=True),
    Phrase("ideas", -0.5, research=True),
]
COMMON_ENDINGS = len(QUERY_ENDINGS)
QUERY_ENDINGS += [Phrase(f"in {city}") for city in _CITIES.split(", ")]

# Four for each price tier, in the order of the tiers.
ADJECTIVES = [
    *("Cheap", "Discount", "Budget", "Bargain"),
    *("New", "Popular", "Great", "Reliable"),
    *("Luxury", "Premium", "Finest", "Exclusive"),
]
TITLES = [
    Phrase("{adjective} {item} - {brand}"),
    Phrase("{brand}: {adjective} {item}"),
    Phrase("Shop {adjective} {item} at {brand}", 0.05),
    Phrase("{brand} Official Site - {adjective} {item}", 0.2),
    Phrase("Need {adjective} {item}? Try {brand}", -0.15),
]
OFFERS = [
    Phrase("Free delivery", 0.3),
    Phrase("Free returns for a year", 0.2),
    Phrase("Ready by tomorrow", 0.2),
    Phrase("Rated five stars", 0.25),
    Phrase("Money back guarantee", 0.2),
    Phrase("No hidden charges", 0.1),
    Phrase("Hundreds to choose from", 0.05),
    Phrase("Friendly help day and night", 0.05),
    Phrase("Pay in three instalments", 0.1),
    Phrase("Ends at midnight", 0.15),
    Phrase("Save up to 50%", 0.3, -1),
    Phrase("Half price this week", 0.3, -1),
    Phrase("We match any price", 0.15, -1),
    Phrase("Clearance now on", 0.1, -1),
    Phrase("Extra 10% off your first order", 0.15, -1),
    Phrase("Lowest prices around", 0.0, -1),
    Phrase("Award winning quality", 0.15, 1),
    Phrase("Chosen by experts", 0.1, 1),
    Phrase("Tailored to you", 0.05, 1),
    Phrase("Lifetime warranty", 0.2, 1),
    Phrase("Trusted for generations", 0.0, 1),
    Phrase("Limited edition", 0.0, 1),
    Phrase("Family run firm"),
    Phrase("See the full range"),
    Phrase("Welcome to our website", -0.25),
    Phrase("Solutions for all your needs", -0.2),
    Phrase("Terms and conditions apply", -0.2),
    Phrase("Registration required", -0.35),
    Phrase("Minimum spend applies", -0.25),
    Phrase("You will not believe it", -0.3),
    Phrase("Subject to availability", -0.15),
    Phrase("Join our mailing list", -0.2),
]
CALLS = [
    Phrase("Order now!", 0.1),
    Phrase("Get a quote.", 0.05),
    Phrase("Start today.", 0.05),
    Phrase("Browse online."),
    Phrase("Take a look."),
    Phrase("Learn more.", -0.05),
    Phrase("Contact us.", -0.1),
    Phrase("Click here!", -0.2),
]

_STARTS = (
    "al,bel,bran,cal,cor,dal,dor,el,fal,fen,gal,gor,hal,har,il,jor,jun,kel,kor,lan,lum,mar,mel,nor,"
    "nov,ol,or,pel,pol,quen,ral,ros,sel,sol,tal,tor,ul,val,ver,wen,wil,yar,zan,zel"
)
_MIDDLES = "a,e,i,o,u,ba,bo,da,di,fi,ga,ki,ko,la,li,ma,mi,na,ni,pa,ri,ro,sa,ta,ti,va,vi,ve,za,zo"
_ENDS = "ra,na,via,lo,dex,mont,ford,wick,ton,ly,sa,nix,ria,do,vo,line,mere,field,tis,cor,gate,by,den,zen"
_SYLLABLES = product(_STARTS.split(","), _MIDDLES.split(","), _ENDS.split(","))
BRANDS = sorted(set(map("".join, _SYLLABLES)))
SYNONYMS = [f"{word}es" for word in BRANDS[::100]]  # a made-up second name for each product
