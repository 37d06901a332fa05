"""Simulated markets whose true click rates are known. See docs/simulator.md."""

from cyp_trainer.simulator.files import write_market, write_marketplace
from cyp_trainer.simulator.market import Market
from cyp_trainer.simulator.marketplace import Marketplace

__all__ = ["Market", "Marketplace", "write_market", "write_marketplace"]
