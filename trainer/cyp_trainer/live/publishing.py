"""Publishes an overlay as a chain of deltas: one that has all its weights, and then only the changes."""

from cyp_model.stores.learned import Learned, LearnerReport, PublishedOverlay
from cyp_trainer.live.lease import Lease
from cyp_trainer.live.overlay_fit import OverlayFit

MAX_CHAIN = 100  # A new replica reads this many deltas at most.


class Publisher:
    def __init__(self, learned: Learned, lease: Lease) -> None:
        self._learned = learned
        self._lease = lease
        self._chained: OverlayFit | None = None  # The fit that the published chain came from.

    def publish(self, fit: OverlayFit | None, stamp: int, report: LearnerReport) -> None:
        """With no fit, or one that its guard withholds, the replicas go back to the base model."""
        state = self._lease.state
        if fit is None or fit.guard.fallback or not fit.weights.count:
            if state.overlay:
                self._replace_chain(None, state.delta, report)
            else:
                self._lease.commit(report=report)
            self._chained = None
            return

        number = state.delta + 1
        overlay = state.overlay
        if overlay is None or fit is not self._chained or fit.weights.have_all_changed or _is_long(overlay):
            whole = self._learned.write(fit.weights.take_changes(whole=True), number)
            families = [family.to_json() for family in fit.families]
            self._replace_chain(PublishedOverlay(fit.version, stamp, families, [whole]), number, report)
            self._chained = fit
            return

        changes = fit.weights.take_changes(whole=False)
        if len(changes.keys):
            deltas = [*overlay.deltas, self._learned.write(changes, number)]
            longer = PublishedOverlay(overlay.version, stamp, overlay.families, deltas)
            self._lease.commit(overlay=longer, delta=number, report=report)
        else:
            self._lease.commit(report=report)

    def _replace_chain(self, overlay: PublishedOverlay | None, number: int, report: LearnerReport) -> None:
        # Listed before the commit proves the lease, so that none of them can be a later learner's.
        stored = self._learned.backend.uploads()
        self._lease.commit(overlay=overlay, delta=number, report=report)
        self._learned.backend.delete(stored - {delta.upload for delta in (overlay.deltas if overlay else ())})


def _is_long(overlay: PublishedOverlay) -> bool:
    whole, *changes = overlay.deltas
    return len(changes) >= MAX_CHAIN or sum(delta.size for delta in changes) > 4 * whole.size + (1 << 20)
