"""Loads and evaluates the policies of a comparison."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from cap_core.bundle.session import Provider
from cap_training.checkpoints.weights import find_bundle, read_weights
from cap_training.comparison.studies import Study, identify_method
from cap_training.comparison.tables import JsonObject
from cap_training.device import Device
from cap_training.evaluation.agents import Agent, load_agent
from cap_training.evaluation.recovery import measure_recovery
from cap_training.evaluation.scores import evaluate_agent
from cap_training.evaluation.switching import calibrate_switch, select_multiplier
from cap_training.evaluation.trials import EvaluationProtocol


class Baseline(NamedTuple):
    """One trained policy in a comparison: CAP itself, an ablation or another method."""

    source: str
    method: str
    """A key of `METHOD_TITLES`."""
    sample_count: int
    """Training samples, including those of the weights from which its run was initialized."""
    agent: Agent


def load_baseline(source: str, device: Device, provider: Provider) -> Baseline:
    """Load the policy at `source`, and identify its method from its stored training settings."""
    if bundle := find_bundle(source):
        settings, sample_count = bundle.manifest.provenance.configuration, bundle.manifest.provenance.samples
    else:
        weights = read_weights(source)
        settings, sample_count = weights.settings, weights.samples
    return Baseline(source, identify_method(settings), sample_count, load_agent(source, device, provider))


def evaluate_baseline(
    baseline: Baseline, study: Study, protocol: EvaluationProtocol, multipliers: Sequence[float]
) -> JsonObject:
    """Run `study` on `baseline`, and return its element of `policies` in the JSON results."""
    agent, switch = select_multiplier(calibrate_switch(baseline.agent, protocol), protocol, multipliers)
    row = {"source": baseline.source, "method": baseline.method, "samples": baseline.sample_count, "switch": switch}
    if study.conditions:
        return {**row, "cells": evaluate_agent(agent, study.conditions, protocol)}
    return {**row, "recovery": measure_recovery(agent, protocol)}
