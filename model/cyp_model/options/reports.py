"""Adds to a response what its request asked to be told."""

import numpy as np

from cyp_model.options.click_scores import click_scores
from cyp_model.options.explanation import explain
from cyp_model.options.log_row import log_row
from cyp_model.requests.messages import ComposeResponse, RankResponse
from cyp_model.scene import Scene


def add_reports(scene: Scene, response: RankResponse | ComposeResponse, shown: np.ndarray) -> None:
    """`shown` holds the rows of the response's best list among the scene's ads."""
    request = scene.request
    if request.log:
        response.log = log_row(scene, response.best.ads, response.propensity or 1.0)
    if request.explain:
        response.explanation = explain(scene, response.best, shown)
    if request.click_scores:
        response.click_scores = click_scores(scene)
