"""The public `Model`: a definition, with the methods that run, show and save it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, whole_number
from decoupled_narx.base.choices import Loss
from decoupled_narx.base.console import for_console
from decoupled_narx.base.writing import PathLike
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record, Records
from decoupled_narx.display import latex, notebook, text
from decoupled_narx.display.branches import BranchReading, read_branches
from decoupled_narx.display.summary import summarize
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model import expansion
from decoupled_narx.model.definition import Definition
from decoupled_narx.simulation.arguments import as_inputs, as_outputs, history_of
from decoupled_narx.simulation.filter_prediction import predict_filtered, trace_filtered
from decoupled_narx.simulation.filtering import FilterForm
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.segments import Segments

if TYPE_CHECKING:
    import sympy


@dataclass(frozen=True, eq=False, repr=False)
class Model(Definition):
    """A NARX model. `identify` and `load` give one; it can also be built by hand.

    Attributes
    ----------
    lags : Lags
        Which past samples make up the regressors z.
    function : Polynomial or DecoupledFunction
        The static map from z to the outputs, in the user's units.
    dt : float, optional
        The sample time.
    input_names, output_names : tuple of str, optional
        The names of the signals.
    units : dict, optional
        The unit of each signal, by its name.
    time_unit : str, optional
        The unit of `dt`.
    flat : bool
        Whether results with one output have shape (n,) rather than (n, 1).
    loss : {"prediction", "simulation"}
        The error that the model was fitted to.
    settling : int
        Up to how many of the last rows of `y_init` a free run's first state is fitted to. With 0,
        the last measured outputs are the state.
    coverage : Coverage, optional
        What the training data covered.
    noise_levels : NoiseLevels, optional
        The standard deviations of the `process` and `sensor` noise, from which `Filter` gets its
        gain. They are fitted on the training data, unless the model has noise lags.
    doubt : Doubt, optional
        What the search learnt of how far the model can be trusted: the `percentiles` of the size
        of its held-out free-run errors, and `rivals`, which are other models that the data could
        hardly tell from it.
    fixed : frozenset
        The coefficients that `refine` was told to fix, each as its part of the map, row and column.

    Examples
    --------
    >>> from decoupled_narx import DecoupledFunction, Lags
    >>> model = Model(Lags.of(1, [1]), DecoupledFunction.affine([[0.5, 1.0]]))
    >>> model.simulate([1, 0, 0, 0])
    array([0.  , 1.  , 0.5 , 0.25])
    """

    @classmethod
    def from_state_space(cls, f: StaticMap, states: int, **options: Any) -> Model:
        """The state-space model ``[x(t+1); y(t)] = f([x(t); u(t)])``.

        Parameters
        ----------
        f : Polynomial or DecoupledFunction
            Its first variables and its first outputs are the hidden states.
        states : int
            The number of hidden states.
        **options
            Other fields of the model, such as `dt`, `input_names` and `output_names`.

        Examples
        --------
        >>> from decoupled_narx import DecoupledFunction
        >>> lag = Model.from_state_space(DecoupledFunction.affine([[0.5, 1], [2, 0]]), states=1)
        >>> lag.simulate([1, 0, 0])
        array([0., 2., 1.])
        """
        states = whole_number(states, "states", 1)
        if f.n_inputs < states or f.n_outputs <= states:
            raise ValueError(
                f"with {states} states, f needs at least {states} variables and {states + 1} "
                f"outputs, but it maps {f.n_inputs} to {f.n_outputs}"
            )
        n_outputs, n_inputs = f.n_outputs - states, f.n_inputs - states
        lags = Lags.of(0, 0, n_outputs=n_outputs, n_inputs=n_inputs, states=states)
        options.setdefault("loss", "simulation")
        return cls(lags, f, **options)

    def __repr__(self) -> str:
        parts = text.signal_flow(self), repr(self.function), f"{self.n_parameters} parameters"
        return for_console(f"Model({', '.join(parts)})")

    def __str__(self) -> str:
        return for_console(text.describe(self))

    def _repr_html_(self) -> str:
        return notebook.to_html(self)

    def _repr_latex_(self) -> str:
        return self.to_latex()

    @property
    def branches(self) -> tuple[BranchReading, ...]:
        """Each branch's filter and expression in the user's units, and what the branch is."""
        return read_branches(self)

    def simulate(
        self,
        u: ArrayLike | Record | None = None,
        y_init: ArrayLike | None = None,
        *,
        n_samples: int | None = None,
    ) -> Array:
        """Run the model freely, feeding back its own outputs.

        Parameters
        ----------
        u : array_like of shape (n,) or (n, inputs), Record, or None
            The inputs. A record's outputs are not used. None for a time series. Gaps of up to 10
            samples are bridged by straight lines, which is logged.
        y_init : array_like, optional
            The first rows of the output, as measured: at least as many as the longest lag. With
            exactly that many they are used as they are; more may settle the state. Without it
            the run starts from rest, with every earlier input and output at zero. Where training
            never came near zero, it starts at the equilibrium for its first input instead (an
            integrator, at its training mean), which is logged. Memory elements start virgin, or
            where a record's `history` left them; `y_init` can show that they start in mid-loop.
        n_samples : int, optional
            The length of the run of a model without inputs.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            `y_init`, followed by the free run.

        Raises
        ------
        DivergenceError
            If the run diverges, which it cannot where `is_bounded` is true.
        """
        inputs = as_inputs(self, u, n_samples)
        known = None if y_init is None else as_outputs(self, y_init, "y_init")
        return self.shape_outputs(self._simulator.simulate(inputs, known, history_of(self, u)))

    def predict(self, record: Record, horizon: int = 1) -> Array:
        """Predict each output from the outputs measured up to `horizon` samples earlier.

        Hidden states are estimated by the model's `Filter`, which bridges short gaps in the inputs
        and runs on across missing outputs.

        Parameters
        ----------
        record : Record
            The inputs and the measured outputs.
        horizon : int
            How many samples ahead to predict.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            NaN where there is too little history, or a sample that it needs is missing.
        """
        horizon = whole_number(horizon, "horizon", 1)
        (matched,) = self.matched([record])
        if self.lags.states:
            return self.shape_outputs(predict_filtered(self._filter_form, matched, horizon))
        return self.shape_outputs(self._simulator.predict(matched, horizon))

    def invert(
        self,
        y_wanted: ArrayLike,
        given: Mapping[Any, ArrayLike] | None = None,
        *,
        start: Record | None = None,
        tolerance: float = 1e-3,
    ) -> Array:
        """The feedforward input whose free run, from the start of `simulate`, is `y_wanted`.

        No input can change the samples within a dead time, and a miss there is logged. Where
        several inputs would do, the search goes outwards from the one before. A model with
        unstable zeros gets a bounded input that acts ahead of time.

        Parameters
        ----------
        y_wanted : array_like of shape (n,) or (n, outputs)
            The wanted outputs.
        given : dict, optional
            Inputs that are not solved for, by name or number, each as one value or n samples. As
            many inputs as outputs have to remain.
        start : Record, optional
            The first rows, as measured. The result begins with their inputs, and is meant for
            ``simulate(u, y_init=start.y)``.
        tolerance : float
            The largest miss that is allowed, relative to the range of `y_wanted`. A causal
            inverse is exact, whatever this is.

        Returns
        -------
        ndarray of shape (n,) or (n, inputs)
            All the inputs, the given ones too.

        Raises
        ------
        ValueError
            If a wanted value is out of reach, or the inverse blows up. It names the sample.

        Examples
        --------
        >>> from decoupled_narx import DecoupledFunction, Lags
        >>> model = Model(Lags.of(1, [1]), DecoupledFunction.affine([[0.5, 1.0]]))
        >>> model.invert([0, 1, 1, 1]).round(9)
        array([1. , 0.5, 0.5, 0.5])
        """
        from decoupled_narx.simulation.inversion import invert

        inputs = invert(self._simulator, y_wanted, given, start, tolerance)
        return inputs[:, 0] if self.flat and inputs.shape[1] == 1 else inputs

    def trace(self, records: Records, loss: Loss | None = None) -> Segments:
        """The signals that the map sees on `records` under `loss`, by default the model's own.

        ``trace.regressors(trace.rows)`` are the regressors z. A free run starts from the
        measured outputs, and again after each gap in the inputs, unless that is a short one in a
        smooth input. Under the prediction loss, a model with hidden states and no noise lags gives
        the signals of its `Filter`: corrected states and outputs, and innovations as the errors.
        """
        matched, loss = self.matched(records), loss or self.loss
        if loss == "prediction" and self.lags.states and not self._filter_form.has_trained_gain:
            return trace_filtered(self._filter_form, matched)
        return self._simulator.trace(matched, loss)

    def to_sympy(self) -> list[sympy.Eq]:
        """``Eq(y(t), …)`` for each memory element, hidden state and output, in that order.

        Each needs only those before it. They are in the user's units, and have their tails.
        """
        from decoupled_narx.display.symbolic import write_equations

        return write_equations(self)

    def to_latex(self, *, digits: int | None = None) -> str:
        """The equations as an ``align*`` environment, by default with the `digits` they need.

        With fewer, the last lines say how much error the rounding may add.
        """
        return latex.to_latex(self, digits)

    def summary(self) -> dict[str, Any]:
        """The structure, terms and branches as plain values, ready for `json.dumps`."""
        return summarize(self)

    def expand(self, *, tolerance: float = 1e-6) -> Model:
        """The coupled polynomial model that equals this one within the ranges of its branches.

        It is refused if it has too many terms, or if they cancel so much that rounding changes
        the output by more than `tolerance` times its spread.
        """
        return expansion.expand(self, tolerance)

    def save(self, path: PathLike) -> None:
        """Write the model to `path` as JSON. An earlier file survives a failed write."""
        from decoupled_narx.model.file import write_model

        write_model(self, path)

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self)

    @cached_property
    def _filter_form(self) -> FilterForm:
        return FilterForm(self)


def load(path: PathLike) -> Model:
    """Read the model that `Model.save` wrote to `path`. Loading never runs code.

    Raises
    ------
    ValueError
        If the file is cut short, was edited, or comes from a newer version.
    """
    from decoupled_narx.model.file import read_model

    return read_model(path, Model)
