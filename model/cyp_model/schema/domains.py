"""From a display URL to its host, and from a host to the domain that its advertiser registered."""

import re
from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList

from cyp_model.schema.text import normalise

_URL = re.compile(r"(?:(?:[\w+.-]+:)?//)?(?:[^/?#@]*@)?(?P<host>[^/?#:]*)")
_INVISIBLE = re.compile(r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# What stands between a host and its breadcrumbs or labels: spaces, quotes, dashes, dots, arrows and the like.
_SEPARATOR = re.compile(r"""[\s<>|\\,;()"\xab\xb7\xbb\u2012-\u2bff]+""")
_REMEMBERED = 4096


@lru_cache(_REMEMBERED)
def host_of(url: str) -> str:
    """`https://WWW.Example.com:443/sale`, `*.example.com` and `Ad | Example.com > Sale` give `example.com`.

    A name with no dot in it, such as `acme outlet`, stays whole.
    """
    text = normalise(_INVISIBLE.sub("", url)).replace("\N{IDEOGRAPHIC FULL STOP}", ".")
    hosts = map(_bare_host, _SEPARATOR.split(text))
    return next((host for host in hosts if "." in host), None) or _bare_host(text)


def _bare_host(url: str) -> str:
    parts = _URL.match(url)
    assert parts  # Every part of the pattern may be empty.
    return parts["host"].strip("*. ").removeprefix("www.")


@lru_cache(_REMEMBERED)
def registrable_domain(host: str) -> str:
    """`shop.bmw.com` gives `bmw.com`, and `news.bbc.com.au` gives `bbc.com.au`.

    An address, a bare name or a public suffix stays as it is.
    """
    is_address = host.rpartition(".")[2].isdigit()
    return host if is_address else _public_suffixes().privatesuffix(host) or host


@lru_cache(_REMEMBERED)
def brand_of(host: str) -> str:
    """The name that an advertiser chose: `shop.blue-fox.co.uk` gives `blue-fox`."""
    return registrable_domain(host).partition(".")[0]


@cache
def _public_suffixes() -> PublicSuffixList:
    """The list that comes with the library. It counts `a.myshopify.com` as a domain of its own."""
    return PublicSuffixList()
