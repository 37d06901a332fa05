"""The methods that the model is compared with. See docs/comparison.md.

    scores = RIVALS["UBM"](Training(log, ads))(lists)

That raises Unsupported if the log cannot support the method.
"""

from collections.abc import Callable

from cyp_trainer.rivals.appeal import fit_coec
from cyp_trainer.rivals.browsing import fit_bbm, fit_ubm
from cyp_trainer.rivals.crf import fit_crf
from cyp_trainer.rivals.factorisation import fit_mfcm, fit_pmf
from cyp_trainer.rivals.temporal import fit_tcm
from cyp_trainer.rivals.training import Scorer, Training, Unsupported
from cyp_trainer.rivals.trees import fit_lightgbm

__all__ = ["RIVALS", "Scorer", "Training", "Unsupported"]

RIVALS: dict[str, Callable[[Training], Scorer]] = {
    "PMF": fit_pmf,
    "UBM": fit_ubm,
    "MFCM": fit_mfcm,
    "CRF": fit_crf,
    "COEC": fit_coec,
    "LightGBM": fit_lightgbm,
    "TCM": fit_tcm,
    "BBM": fit_bbm,
}
