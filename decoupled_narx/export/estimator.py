"""`identify` as a scikit-learn estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.analysis.scores import Scores, score
from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import LagSpec
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.identification import identify
from decoupled_narx.export.extras import require

require("sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


@dataclass(eq=False, repr=False)
class NARXRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A decoupled NARX model with the inputs as X and the outputs as y.

    Rows are consecutive samples, so split them with ``TimeSeriesSplit`` and never shuffle them.
    The X of a time series has no columns.

    Parameters
    ----------
    output_lags, input_lags, noise_lags, branches, degree, knots, basis
        The structure, as in `identify`, which chooses whatever is None.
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
        record = Record(X, y, options.pop("dt", None))
        validate_data(self, X, skip_check_array=True)
        self.fit_ = identify(record, **options)
        self.model_ = self.fit_.model
        return self

    def predict(self, X: ArrayLike, y_init: ArrayLike | None = None) -> Array:
        """The free run under the inputs `X`: from rest, or after the measured rows `y_init`."""
        check_is_fitted(self)
        return self.model_.simulate(X, y_init)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The mean R² of the free run under `X` that starts from the first rows of `y`."""
        fits = np.array(list(_free_run(self, X, y).fit.values()))
        return float(np.mean(1 - (1 - fits / 100) ** 2))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.one_d_array = True
        return tags


def neg_free_run_rmse(estimator: NARXRegressor, X: ArrayLike, y: ArrayLike) -> float:
    """A ``scoring`` that starts `estimator` from the first rows of `y` and runs it under `X`.

    scikit-learn's named scorers call ``predict(X)``, which starts from rest even in mid-record.
    """
    return -float(np.mean(list(_free_run(estimator, X, y).rmse.values())))


def _free_run(estimator: NARXRegressor, X: ArrayLike, y: ArrayLike) -> Scores:
    check_is_fitted(estimator)
    return score(estimator.model_, Record(X, y))
