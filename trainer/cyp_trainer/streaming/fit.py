"""The fit of a large log.

The sweeps run on a thinned sample. They choose the families, crosses and trees, and learn the priors. One
pass over the whole log then learns the weights of ids and crosses anew. The others are few, and keep the
sample's.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.families import Family
from cyp_model.features.fields import Stage, group_of
from cyp_model.features.lines import Lines
from cyp_model.features.terms import Target
from cyp_model.format.loading import load_arrays
from cyp_model.format.model import Model
from cyp_model.kernels.box import box
from cyp_model.lists import Scores
from cyp_model.ranker import Ranker
from cyp_model.scoring.ads import encode_ads
from cyp_model.scoring.editions import edited
from cyp_trainer.builder import Catalogue, KeyedRows, max_depth_for
from cyp_trainer.checks.outages import Outage, leave_out
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.large_log import LargeLog
from cyp_trainer.logistic.conversions.fit import ConversionFit, fit_conversions
from cyp_trainer.logistic.families import AD, QUERY
from cyp_trainer.logistic.fitting import DefaultFit, describe_priors
from cyp_trainer.logistic.relevance import click_evidence
from cyp_trainer.logistic.weight_update import WeightGroup
from cyp_trainer.progress import Progress
from cyp_trainer.settings import Settings
from cyp_trainer.streaming.ad_refit import AdEffects, fit_ads
from cyp_trainer.streaming.lessons import PRECISION, PRECISION_TIMES_MEAN, Base, learn_part
from cyp_trainer.streaming.sampling import sample_examples
from cyp_trainer.streaming.totals import Totals

MANY_KEYS = 200  # A family with more is one of ids.
LEVEL = Family("level", part="LB")  # what the whole log adds to the sample's bias
LEVEL_VARIANCE = 0.01
LEAST_AD_VARIANCE = 0.02  # The stream can find no more in the ads than it allows for.


class StreamedFit:
    """`log` is the sample of `whole`, without its `outages`. Call `trial`, if need be, and `final`."""

    def __init__(
        self,
        whole: LargeLog,
        log: ClickLog,
        outages: list[Outage],
        ads: Mapping[str, Ad],
        settings: Settings,
        progress: Progress,
    ) -> None:
        self._whole = whole
        self._log = log
        self._outages = outages
        self._ads = ads
        self._progress = progress
        settings = replace(settings, max_depth=max(max_depth_for(log, settings.max_depth), whole.deepest))
        swept, self._examples = sample_examples(log, whole.held_out(log), settings)
        self._sample_fit = DefaultFit(swept, self._examples, ads, settings, progress)
        self._groundwork = self._sample_fit.groundwork
        self._builder = self._groundwork.builder
        self._catalogue = self._groundwork.catalogue
        self._totals = Totals(self._catalogue)
        self._variances: dict[Family, float] = {}  # of the families that the stream learns
        self._kept: dict[Family, KeyedRows] = {}  # the sample's other weights
        self._parts_streamed = 0

    def trial(self) -> Scores:
        """Streams all but the held-out parts, and scores the sample's lists of those."""
        if self._examples.held_out.any():
            self._sample_fit.trial()
        else:
            self._sample_fit.refit()
        base = self._stream(self._whole.first_held_out)
        held = self._log.lists.take(self._whole.held_out(self._log))
        return Ranker(self._model(base, {}), warm_options=False).score(held)

    def final(self, **described: Any) -> Model:
        """Streams the rest. `described` joins the manifest."""
        for group in self._sample_fit.solver.groups:  # The evidence so far rests on what these were given.
            is_streamed = group.family in self._variances or _is_of_the_ad(group.family)
            group.is_frozen = is_streamed and self._parts_streamed > 0
        self._sample_fit.refit()
        base = self._stream(self._whole.parts.count)
        conversions = ConversionFit({}, {})
        if self._whole.clicked:
            clicked = self._in_catalogue(leave_out(self._whole.clicked, self._outages))
            conversions = fit_conversions(clicked, self._groundwork, self._progress)
        self._progress("Assembling", 1)
        described["data"] |= self._totals.data_counts() | {"ads": len(self._log.lists.ad_ids)}
        return self._model(base, conversions.weights, **conversions.described, **described)

    def _stream(self, last: int) -> Model:
        """Goes on up to this part. Returns the model that the evidence adds to."""
        parts = self._whole.parts
        base = self._base()
        step = partial(learn_part, base, self._totals.evidence)
        for first in range(self._parts_streamed, last, parts.at_once):
            self._progress("Streaming", first / parts.count)
            for lesson in parts.map(step, range(first, first + parts.at_once)):
                self._totals.add(lesson)
        self._parts_streamed = last
        return base.model

    def _base(self) -> Base:
        """The sample's model as it stands, less the families that the stream learns."""
        self._variances = self._variances or _streamed_families(self._sample_fit.solver.groups)
        weights = self._sample_fit.weights(corrects_for_selection=False)
        self._kept = {family: own for family, own in weights.items() if family not in self._variances}
        self._builder.weights = self._kept
        catalogue = self._catalogue._replace(values=self._catalogue.fallbacks)
        model = self._builder.build(self._log, catalogue, **self._sample_fit.describe())
        precisions = 1 / np.array(list(self._variances.values()))
        seed = self._groundwork.settings.seed
        return Base(model, list(self._variances), precisions, self._examples.weighting, self._outages, seed)

    def _model(self, base: Model, more: dict[Family, KeyedRows], **described: Any) -> Model:
        builder = self._builder
        totals = self._totals
        log = self._log
        as_first_shown = self._as_first_shown()
        effects = self._ad_effects(base, as_first_shown)
        usual_rate = (log.clicks.sum() + 1) / (log.impressions @ log.lists.depth + 2)
        of_ads = list(filter(_is_of_the_ad, self._groundwork.families))
        ad_fit = fit_ads(effects, of_ads, self._groundwork._replace(catalogue=as_first_shown), usual_rate)
        weights = {family: own for family, own in self._kept.items() if not _is_of_the_ad(family)}
        for number, (family, variance) in enumerate(self._variances.items()):
            if family != AD:
                weights[family] = totals.weights(number, variance)
        weights[LEVEL].values[:] += ad_fit.intercept
        builder.weights = weights | ad_fit.weights | self._sample_fit.fixed_weights | more
        builder.remember_shown(totals.queries.keys, self._catalogue.records(), effects.ads)
        builder.statistics["matches"] = click_evidence(totals.pairs.keys, *totals.pairs.sums.T)
        of_sample = self._sample_fit.describe()
        for name, priors in describe_priors(ad_fit.groups).items():
            of_sample[name] |= priors
        return builder.build(log, self._catalogue._replace(values=totals.ad_values), **of_sample, **described)

    def _as_first_shown(self) -> Catalogue:
        """A text that was written later could give away an ad's clicks, and the sample lacks many ads."""
        lines = Lines(self._catalogue.schema)
        editions = self._totals.first_editions
        texts = [
            lines.of_ad(edited(self._ads.get(ad_id), editions[ad_id])) if ad_id in editions else text
            for ad_id, text in zip(self._catalogue.ids, self._catalogue.texts, strict=True)
        ]
        return self._catalogue._replace(texts=texts)

    def _ad_effects(self, base: Model, catalogue: Catalogue) -> AdEffects:
        scores = encode_ads(box(load_arrays(base)), catalogue.keys, catalogue.texts).terms[:, 0]
        evidence = self._totals.evidence.get(AD.keys(catalogue.keys))
        ads = np.flatnonzero(evidence[:, PRECISION] > 0)
        curvatures = evidence[ads, PRECISION]
        prior_precision = 1 / self._variances[AD]
        means = evidence[ads, PRECISION_TIMES_MEAN] / (curvatures + prior_precision)
        return AdEffects(ads, scores[ads] + means, prior_precision * means, curvatures)

    def _in_catalogue(self, log: ClickLog) -> ClickLog:
        """The log with its ads numbered as the catalogue's, and without the lists of any others."""
        ad = self._totals.ad_numbers(log.lists.ad_ids)[log.lists.ad]
        log = replace(log, lists=replace(log.lists, ad_ids=self._catalogue.ids, ad=ad.astype(np.int32)))
        return log.take(np.bincount(log.lists.list_of_slot, ad < 0, len(log)) == 0)


def _streamed_families(groups: list[WeightGroup]) -> dict[Family, float]:
    """Those of ids, and the crosses, with their prior variances. AD stands for all the ad's families."""
    sizes: Counter[Family] = Counter()
    variances: dict[Family, float] = {}
    for group in groups:
        if group.family.target == Target.SLOT:
            sizes[group.family] += len(group.used)
            variances.setdefault(group.family, group.variance)  # The band of rare values comes first.
    of_ad_ids = [
        variance
        for family, variance in variances.items()
        if _is_of_the_ad(family) and "text" not in map(group_of, family.fields)
    ]
    streamed = {
        family: variance
        for family, variance in variances.items()
        if not _is_of_the_ad(family) and (sizes[family] > MANY_KEYS or family.part == "IM" or family == QUERY)
    }
    return {LEVEL: LEVEL_VARIANCE, AD: max(sum(of_ad_ids), LEAST_AD_VARIANCE), **streamed}


def _is_of_the_ad(family: Family) -> bool:
    return family.stage == Stage.AD and family.target == Target.SLOT
