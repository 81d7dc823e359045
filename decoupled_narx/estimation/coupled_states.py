"""Fitting a coupled polynomial state-space model (PNLSS; Paduart and others 2010)."""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.assembly import assemble_model
from decoupled_narx.fitting.objective import FREE_RUN, check_samples
from decoupled_narx.fitting.parameterization import check_size
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Training
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.monomials import all_exponents
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.narx import Model
from decoupled_narx.starts.states import StateStarts

_STARTS, _BRANCHES = 6, 3
_BRIEF, _STEPS = 15, 100
_ALL_BUT_ZERO = 1e-100  # training keeps a coefficient that is exactly zero


def fit_state_polynomial(records: Sequence[Record], lags: Lags, degree: int) -> Model:
    """The full polynomial of `degree` on `lags`, trained on the free-run error.

    It starts from the linear model, or from a small decoupled one multiplied out, whichever fits
    better after a few steps.
    """
    exponents, structure = all_exponents(len(lags), degree), Structure(lags, FREE_RUN)
    check_size(lags.n_computed * len(exponents))
    check_samples(FREE_RUN.segments(records, lags), lags.n_computed * len(exponents))
    shapes = [structure]
    if degree > 1:
        shapes.append(Structure(lags, FREE_RUN, _BRANCHES, Basis("polynomial", degree)))
    with single_threaded_blas():
        starts, tried = StateStarts(records, Training(), _STARTS, np.random.default_rng(0)), []
        for shape in shapes:
            start = shape.train(starts.race(shape, "greedy"), records, Training(_BRIEF))
            model = assemble_model(start.function, records, start.seen, "simulation")
            assert model.coverage is not None
            f = _with_all_terms(model.function.expand(model.coverage.mean), exponents)
            tried.append(structure.train(f, records, Training(_BRIEF), shooting=False))
        best = min(tried, key=lambda trained: trained.error)
        best = structure.resume(best, records, Training(_STEPS))
    return assemble_model(best.function, records, best.seen, "simulation")


def _with_all_terms(f: Polynomial, exponents: np.ndarray) -> Polynomial:
    """`f`, whose terms are the first of `exponents`, with every one of those free to change."""
    coefficients = np.pad(f.coefficients, [(0, 0), (0, len(exponents) - len(f.exponents))])
    return Polynomial(exponents, np.where(coefficients == 0, _ALL_BUT_ZERO, coefficients), f.center)
