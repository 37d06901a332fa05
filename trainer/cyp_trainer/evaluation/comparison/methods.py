"""The methods that are compared, by name, and how each is run."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.format.model import Model
from cyp_model.lists import Lists, Scores
from cyp_model.scoring.editions import first_editions
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.paper.fitting import PaperFit
from cyp_trainer.paper.inputs import Inputs
from cyp_trainer.paper.settings import Loss, PaperSettings, Parts, Penalty, Topics
from cyp_trainer.progress import Progress
from cyp_trainer.reading import Events
from cyp_trainer.rivals import RIVALS, Training, Unsupported
from cyp_trainer.settings import Settings
from cyp_trainer.threads import thread_count
from cyp_trainer.train import train

DEFAULT = "Default"
SIDES = {
    "none": PaperSettings(ctr_regularisation=False, topics=Topics.NONE),
    "CTR": PaperSettings(topics=Topics.NONE),
    "CTR, TCF": PaperSettings(topics=Topics.TCF),
    "CTR, TCL": PaperSettings(topics=Topics.TCL),
}


def variant(loss: Loss, side: str) -> str:
    return f"{loss} ({side})"


LB = variant(Loss.WARP, "LB")
LB_FM = variant(Loss.WARP, "LB + FM")
TABLE_3 = {variant(loss, side): replace(SIDES[side], loss=loss) for loss in Loss for side in SIDES}
OTHER_VARIANTS = {
    LB: replace(SIDES["none"], parts=Parts.LB),
    LB_FM: replace(SIDES["none"], parts=Parts.LB_FM),
    variant(Loss.WARP, "CTR, TCL regularised"): PaperSettings(topics=Topics.TCL_REGULARISED),
    variant(Loss.WARP, "CTR, L1"): replace(SIDES["CTR"], penalty=Penalty.L1),
}
VARIANTS = TABLE_3 | OTHER_VARIANTS
CYP = "CYP"  # the variant that `--preset paper` fits
DESCRIPTIONS = {
    DEFAULT: "The model that cyp train fits.",
    CYP: "The paper's click yield prediction model, as cyp train --preset paper fits it.",
    "PMF": "Probabilistic matrix factorisation of query by ad, blind to position.",
    "UBM": "The user browsing model: an ad's appeal, times a chance of being seen after the last click.",
    "MFCM": "The matrix factorisation click model: PMF, times a chance of being seen at each position.",
    "CRF": "A conditional random field, in which similar ads take each other's clicks.",
    "COEC": "Clicks over expected clicks: the position's rate, times the ad's history for the query.",
    "LightGBM": "Boosted trees on every column, with click histories, text match and the neighbours.",
    "TCM": "The temporal click model, which learns from the order of clicks on the top two ads.",
    "BBM": "The Bayesian browsing model: UBM, with a posterior over each ad's appeal.",
}


def chosen_methods(names: Sequence[str]) -> list[str]:
    """The names as DESCRIPTIONS spells them. Raises CypError for an unknown one."""
    known = {name.casefold(): name for name in DESCRIPTIONS}
    for name in names:
        if name.casefold() not in known:
            raise CypError(f"there is no method {name!r}; choose from {', '.join(DESCRIPTIONS)}")
    return [known[name.casefold()] for name in names]


@dataclass(frozen=True)
class Outcome:
    """A method's scores for the test lists, and its manifest if it is one of our models."""

    scores: Scores
    manifest: Mapping[str, Any] = field(default_factory=dict)


def run_methods(
    names: Collection[str],
    log: ClickLog,
    lists: Lists,
    ads: Mapping[str, Ad],
    events: Events | Unsupported | None,
    settings: Settings,
    progress: Progress,
) -> dict[str, Outcome | Unsupported]:
    """By name, with CYP under that of its variant. Our own models are scored as they would be when served."""
    log = log.learnable()
    if CYP in names:
        inputs = Inputs(log, ads, PaperSettings.rank, settings.seed)
        cyp = variant(Loss.WARP, "CTR, TCL" if inputs.has_text else "CTR")
        names = dict.fromkeys(cyp if name == CYP else name for name in names)

    # A rival knows one description of an ad, which must not be later than any impression of it.
    as_first_shown = {**ads, **first_editions(lists, ads), **first_editions(log.lists, ads)}

    def served(model: Model) -> Outcome:
        return Outcome(Ranker(model, warm_options=False).score(lists, ads), model.manifest)

    def run(name: str) -> Outcome:
        if name == DEFAULT:
            return served(train(replace(log, conversions=None), ads, settings))
        if name in RIVALS:
            own_events = events if name == "TCM" else None
            if isinstance(own_events, Unsupported):
                raise own_events
            return Outcome(RIVALS[name](Training(log, as_first_shown, settings.seed, own_events))(lists))
        if VARIANTS[name].topics != Topics.NONE and not inputs.has_text:
            raise Unsupported("topics need the ads' text; give it with --ads")
        chosen = replace(VARIANTS[name], seed=settings.seed, max_depth=settings.max_depth)
        return served(PaperFit(inputs, chosen).model())

    results: dict[str, Outcome | Unsupported] = {}
    # The kernels release the GIL. Threads share the compiled code and the prepared inputs.
    with ThreadPoolExecutor(thread_count()) as pool:
        running = {name: pool.submit(run, name) for name in names}
        try:
            for name, future in running.items():
                progress(f"Fitting {name}", len(results) / len(names))
                try:
                    results[name] = future.result()
                except Unsupported as reason:
                    results[name] = reason
        finally:
            pool.shutdown(cancel_futures=True)
    return results
