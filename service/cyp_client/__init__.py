"""A client for ad servers. It imports neither Numba nor NumPy."""

from cyp_client.choice import Choice
from cyp_client.clients import AsyncClient, Client
from cyp_client.wire import ServiceError
from cyp_model.ads import Ad
from cyp_model.requests.messages import Auction, ComposeRequest, RankRequest

__all__ = [
    "Ad",
    "AsyncClient",
    "Auction",
    "Choice",
    "Client",
    "ComposeRequest",
    "RankRequest",
    "ServiceError",
]
