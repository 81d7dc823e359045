"""`fit_coupled`: the coupled polynomial model, by linear least squares on the one-step error."""

from dataclasses import replace

from decoupled_narx.base.arrays import one_of, whole_number
from decoupled_narx.base.limits import MAX_DEGREE, MAX_FITTED_TERMS, check_limit
from decoupled_narx.data.lags import Lags, LagSpec
from decoupled_narx.data.record import Records, as_records
from decoupled_narx.estimation.assembly import assemble_model
from decoupled_narx.estimation.coupled_states import fit_state_polynomial
from decoupled_narx.fitting.objective import FREE_RUN, ONE_STEP, check_samples
from decoupled_narx.functions.monomials import count_terms
from decoupled_narx.narx import Model
from decoupled_narx.starts.exchange import exchange_terms
from decoupled_narx.starts.polynomial import (
    TermRegression,
    drop_idle_history,
    fit_all_terms,
    group_outputs,
)
from decoupled_narx.starts.terms import SELECTIONS, Selection


def fit_coupled(
    records: Records,
    *,
    output_lags: LagSpec | None = None,
    input_lags: LagSpec = 0,
    states: int = 0,
    degree: int = 3,
    selection: Selection | None = None,
    terms: int | None = None,
    rank: int | None = None,
) -> Model:
    """Fit a coupled polynomial model: NARX by least squares, or state-space by its free run.

    Parameters
    ----------
    records : Record or list of Record
    output_lags, input_lags : int, list or list of lists
        As for `identify`. `output_lags` may be left out if there are `states`.
    states : int
        The number of hidden states. Such a model keeps all its terms.
    degree : int
        The highest total degree of a term.
    selection : {"forward", "l1"}, optional
        Keep few terms, picked by forward orthogonal selection or along the path of an l1 penalty.
        The kept terms are then fitted without a penalty. By default all terms are kept. A signal
        that stays far from zero enters them as its distance from the middle of its range.
    terms : int, optional
        How many terms each output keeps; by default BIC decides. It implies forward selection
        unless `selection` says otherwise. If the one-step errors are not white, terms are then
        exchanged while that clearly lowers the free-run error that `refine` would reach. The
        coefficients are still those of least squares.
    rank : int, optional
        Give the truncated-SVD estimate from this many singular values of the matrix of terms,
        whose columns are centred as above and scaled to unit length.

    Returns
    -------
    Model
        `refine` can train it further, for example on the free-run error.
    """
    records = as_records(records)
    if output_lags is None and not states:
        raise ValueError("give output_lags, or a number of hidden states")
    lags = Lags.for_record(
        records[0], 0 if output_lags is None else output_lags, input_lags, 0, states
    )
    one_of(selection, "selection", (None, *SELECTIONS))
    size = count_terms(len(lags), whole_number(degree, "degree", 1, MAX_DEGREE))
    check_limit(
        size,
        MAX_FITTED_TERMS,
        f"terms ({len(lags)} regressors, degree {degree})",
        "use fewer lags or a lower degree, or fit a decoupled model with identify",
    )
    for name, value in ("terms", terms), ("rank", rank):
        if value is not None:
            whole_number(value, name, 1, size)
    if states and (selection or terms or rank):
        raise ValueError("selection, terms and rank need measured regressors, not hidden states")
    if states:
        return fit_state_polynomial(records, lags, degree)
    if terms and not selection:
        selection = "forward"
    segments = ONE_STEP.segments(records, lags)
    for outputs, _ in group_outputs(segments, segments.rows):
        own = replace(segments, targets=segments.targets[:, outputs[:1]])
        check_samples(own, terms or rank or (3 if selection else size))
    if selection or rank:
        regression = TermRegression.of(segments, degree)
        supports = regression.select(selection, terms)
        if terms:
            free_run = FREE_RUN.segments(records, lags)
            supports = exchange_terms(regression, supports, segments, free_run)
        f, lags = drop_idle_history(regression.solve(supports, rank), lags)
        segments = ONE_STEP.segments(records, lags)
    else:
        f = fit_all_terms(segments, segments.rows, degree, len(lags), ridge=0.0)
    return assemble_model(f, records, segments, "prediction")
