"""Large logs to the compact Parquet that training reads: on one machine, or on Spark."""

from cyp_trainer.aggregation.job import Summary, aggregate

__all__ = ["Summary", "aggregate"]
