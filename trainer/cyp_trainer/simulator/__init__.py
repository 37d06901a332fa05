"""A simulated sponsored-search market whose true click rates are known. See docs/simulator.md."""

from cyp_trainer.simulator.files import write_market
from cyp_trainer.simulator.market import Market

__all__ = ["Market", "write_market"]
