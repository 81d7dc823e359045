"""`identify` as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.analysis.scores import fit_percent, rmse, run_freely
from decoupled_narx.base.arrays import Array, columns
from decoupled_narx.data.lags import LagSpec
from decoupled_narx.data.record import Record, as_signal, own_names
from decoupled_narx.estimation.identification import identify
from decoupled_narx.export.extras import require

require("sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.compose import TransformedTargetRegressor  # noqa: E402
from sklearn.pipeline import Pipeline  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402


@dataclass(eq=False, repr=False)
class NARXRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A decoupled NARX model with the inputs as X and the outputs as y.

    Rows are consecutive samples, so split them with ``TimeSeriesSplit`` and never shuffle them.
    The X of a time series has no columns.

    Parameters
    ----------
    output_lags, input_lags, noise_lags, states, branches, degree, knots, basis
        The structure, as in `identify`, which chooses whatever is None.
    hysteresis, rate_independent
        Memory elements, as in `identify`.
    loss, horizon, init, shooting, shrinkage, prune, effort, time_limit, n_jobs, progress, seed
        How the model is fitted, as in `identify`. None leaves its default.
    dt : float, optional
        The sample time.

    Attributes
    ----------
    model_ : Model
        The fitted model.
    fit_ : Fit
        All that `identify` returned.
    """

    _: KW_ONLY
    output_lags: LagSpec | None = None
    input_lags: LagSpec | None = None
    noise_lags: LagSpec | None = None
    states: int | None = None
    hysteresis: bool | None = None
    rate_independent: bool | None = None
    branches: int | None = None
    degree: int | None = None
    knots: int | None = None
    basis: str | None = None
    loss: str | None = None
    horizon: int | None = None
    init: str | None = None
    shooting: int | bool | None = None
    shrinkage: float | None = None
    prune: bool | None = None
    effort: float | None = None
    time_limit: float | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    seed: int | None = None
    dt: float | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Identify a model from the inputs `X` (n, inputs) and the outputs `y`."""
        options = {key: value for key, value in self.get_params().items() if value is not None}
        inputs = self._check_inputs(X)
        validate_data(self, inputs, y, skip_check_array=True)
        record = Record(inputs, self._check_signals(y, "y"), options.pop("dt", None))
        if len(record) == 1:
            raise ValueError("a dynamic model cannot be fitted to 1 sample")
        self.fit_ = identify(record, **options)
        self.model_ = self.fit_.model
        return self

    def predict(self, X: ArrayLike, y_init: ArrayLike | None = None) -> Array:
        """The free run under the inputs `X`, started as in `Model.simulate` with `y_init`."""
        inputs = self._check_new_inputs(X)
        return self.model_.simulate(inputs, y_init)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The mean R² of the free run under `X` that starts from the first rows of `y`."""
        fits = fit_percent(*_run_from_first_outputs(self, X, y))
        return float(np.mean(1 - (1 - fits / 100) ** 2))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_signals(self, values: Any, name: str, **rules: Any) -> Any:
        """`values` after scikit-learn's checks. One with names stays as it is, to keep them."""
        rules = {"ensure_2d": False, "ensure_all_finite": "allow-nan"} | rules
        array = check_array(values, dtype=np.float64, estimator=self, input_name=name, **rules)
        return array if own_names(values) is None else values

    def _check_inputs(self, X: Any) -> Any:
        """`X` as a table. Only a time series has no columns, and it has no `input_lags` either."""
        asks_for_inputs = self.input_lags is not None and not np.array_equal(self.input_lags, 0)
        if not asks_for_inputs and getattr(X, "shape", ())[1:] == (0,):
            return np.empty(X.shape)
        return self._check_signals(X, "X", ensure_2d=True)

    def _check_new_inputs(self, X: Any) -> Any:
        """`X` as a table for the fitted model, which matches named columns by name."""
        check_is_fitted(self)
        inputs = self._check_inputs(X)
        if inputs.shape[1] != self.model_.lags.n_inputs:
            raise ValueError(
                f"X has {inputs.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.model_.lags.n_inputs} features as input"
            )
        return inputs


def neg_free_run_rmse(estimator: BaseEstimator, X: ArrayLike, y: ArrayLike) -> float:
    """A ``scoring`` that starts `estimator` from the first rows of `y` and runs it under `X`.

    scikit-learn's named scorers call ``predict(X)``, which sees no outputs even in mid-record.
    The `estimator` is a `NARXRegressor`, alone or within any nesting of pipelines, searches and
    ``TransformedTargetRegressor``. The error is in the units of `y`.
    """
    return -float(np.mean(rmse(*_run_from_first_outputs(estimator, X, y))))


def _run_from_first_outputs(estimator: Any, X: Any, y: Any) -> tuple[Array, Array]:
    """The measured outputs and the free run, as columns. The run is NaN where it is not scored."""
    check_is_fitted(estimator)
    if isinstance(estimator, NARXRegressor):
        record = Record(estimator._check_new_inputs(X), estimator._check_signals(y, "y"))
        matched = estimator.model_.matched(record)
        return matched[0].outputs, run_freely(estimator.model_, matched).outputs
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.transform(X)
        return _run_from_first_outputs(estimator[-1], X, y)
    if isinstance(estimator, TransformedTargetRegressor):
        measured, transformer = columns(as_signal(y, "y")), estimator.transformer_
        _, run = _run_from_first_outputs(estimator.regressor_, X, transformer.transform(measured))
        scored = ~np.isnan(run).any(axis=1)
        restored = np.full(measured.shape, np.nan)
        restored[scored] = transformer.inverse_transform(run[scored])
        return measured, restored
    if hasattr(estimator, "best_estimator_"):
        return _run_from_first_outputs(estimator.best_estimator_, X, y)
    raise TypeError(
        f"neg_free_run_rmse cannot run a {type(estimator).__name__}; it takes a NARXRegressor, "
        "alone or within a Pipeline, a TransformedTargetRegressor or a refitted search"
    )
