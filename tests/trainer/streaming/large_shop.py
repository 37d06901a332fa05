"""A small log, under limits that make it a large one."""

from contextlib import contextmanager

import numpy as np
import pytest
from scipy.special import xlogy

from cyp_model import Ranker
from cyp_trainer import train as training
from cyp_trainer.reading import ReadOptions, open_log_and_ads
from cyp_trainer.reading.splitting import plan
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings
from cyp_trainer.simulator import Marketplace
from cyp_trainer.simulator.files import write_marketplace
from cyp_trainer.simulator.marketplace import SCHEMA
from cyp_trainer.streaming import sampling


class LargeShop:
    settings = Settings(features=DEFAULT_FEATURES - {Feature.TREES, Feature.NGRAMS})

    def __init__(self, folder):
        self.market = Marketplace(queries=100, requests=12_000, seed=2)
        write_marketplace(self.market, folder)
        self.log = folder / "train.csv"
        self.ads = folder / "ads.csv"

    def options(self, **more):
        return ReadOptions(features=[column.name for column in SCHEMA.added], **more)

    def streamed(self, log, **options):
        with open_log_and_ads(log, self.ads, self.options(**options)) as (large, ads):
            return training.train(large, ads, self.settings)

    def judged(self, model):
        """Its log loss above the truth's, and its predicted clicks over the true ones."""
        truth = self.market.test.truth
        rates = (
            Ranker(model, warm_options=False).score(self.market.test.log.lists, self.market.ads).click_rates
        )
        excess = xlogy(truth, truth / rates) + xlogy(1 - truth, (1 - truth) / (1 - rates))
        return np.mean(excess), rates.sum() / truth.sum()

    @contextmanager
    def limits(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(training, "MAX_SWEPT_SLOTS", 1000)
            patch.setattr(plan, "CELLS_IN_MEMORY", 600_000)
            patch.setattr(sampling, "LEAST_SLOTS", 25_000)
            yield
