"""The structures that the user's options leave open."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import one_of, whole_number
from decoupled_narx.base.choices import FAMILIES, INITS, Family, Init, Loss
from decoupled_narx.base.limits import MAX_BRANCHES
from decoupled_narx.data.lags import ChannelLags, Lags, LagSpec
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import FREE_RUN, Objective, allowed_objectives
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.functions.basis import Basis
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.stability import find_integrators
from decoupled_narx.selection.trials import Origin

_DEGREES, _KNOTS = (2, 3, 5, 7, 9), (3, 7, 15, 31)
_MANY_GAPS = 0.1  # per sample
_WIDEST = 48  # the longest lag that a search tries, unless a dead time needs more

Move = tuple[str, Structure]  # the name of a change, and what it leads to


@dataclass(frozen=True)
class Options:
    """What the user said about the model and its loss, as `identify` takes it."""

    output_lags: LagSpec | None = None
    input_lags: LagSpec | None = None
    noise_lags: LagSpec = 0
    states: int | None = None
    hysteresis: bool | None = None
    rate_independent: bool = False
    branches: int | None = None
    basis: Family | None = None
    degree: int | None = None
    knots: int | None = None
    loss: Loss | None = None
    horizon: int = 1
    shooting: int | bool | None = None


@dataclass(frozen=True)
class Space:
    """What may be tried. A field that is None is open.

    `bases` lists each allowed family from its smallest member up, and `widest` is the longest
    lag that an open channel may have. `start` is a model that the user gave to begin with.
    """

    outputs: ChannelLags | None
    inputs: ChannelLags | None
    noise: ChannelLags
    n_inputs: int
    widest: int
    branches: int | None
    bases: tuple[Basis, ...]
    objectives: tuple[Objective, ...]
    init: Init | None
    states: int | None = 0
    hysteresis: bool | None = False
    start: Origin | None = None

    @classmethod
    def around(cls, model: Definition, records: Sequence[Record], options: Options) -> Space:
        """The space that starts from `model`, whose structure holds where `options` are silent."""
        f, lags = model.function, model.lags
        if options.states not in (None, lags.states):
            raise ValueError(f"states={options.states}, but the model in init has {lags.states}")
        if options.hysteresis not in (None, bool(lags.elements)):
            count = len(lags.elements)
            raise ValueError(
                f"hysteresis={options.hysteresis}, but the model in init has {count} element(s)"
            )
        basis = Basis.containing(f.branches)
        if f.kind == "coupled":
            basis = Basis("polynomial", max(f.degree, 2))
        options = replace(
            options,
            output_lags=lags.outputs if options.output_lags is None else options.output_lags,
            input_lags=lags.inputs if options.input_lags is None else options.input_lags,
            noise_lags=lags.noise if options.noise_lags == 0 else options.noise_lags,
            states=lags.states,
            hysteresis=False,
        )
        if options.branches is None and (f.kind == "decoupled" or f.is_affine):
            options = replace(options, branches=len(f.branches))
        space = cls.of(records, options, None)
        if (options.basis, options.degree, options.knots) == (None, None, None):
            space = replace(space, bases=(basis,))
        objective = space.objectives[0]
        structure = Structure(lags, objective, len(f.branches), basis, find_integrators(f, lags))
        return replace(space, objectives=(objective,), start=Origin(structure, f))

    @classmethod
    def of(cls, records: Sequence[Record], options: Options, init: Init | None) -> Space:
        """Check the `options` and the way to find branches, `init`, against `records`."""
        if options.rate_independent:
            options = _without_time(options, records[0])
        outputs, inputs, noise = options.output_lags, options.input_lags, options.noise_lags
        loss, horizon, shooting = options.loss, options.horizon, options.shooting
        states, branches = options.states, options.branches
        bases = allowed_bases(options.basis, options.degree, options.knots)
        if outputs is None and states:
            outputs = 0
        given = Lags.for_record(
            records[0],
            1 if outputs is None else outputs,
            0 if inputs is None else inputs,
            noise,
            0 if states is None else states,
        )
        if given.states and horizon != 1:
            raise ValueError(
                "hidden states are trained on the free run or one step ahead: no horizon"
            )
        is_blind = given.states and not any(given.outputs + given.noise)
        if is_blind and (loss == "prediction" or not given.n_inputs):
            # Nothing else would bring the measured outputs into a prediction.
            given, is_blind = replace(given, noise=((1,),) * given.n_outputs), False
        objectives = _suitable(
            allowed_objectives(loss, horizon, any(given.noise), shooting), records
        )
        if is_blind:
            objectives = (FREE_RUN,)
        if init not in (None, *INITS):
            methods = ", ".join(map(repr, INITS))
            raise ValueError(f"init must be a model or one of {methods}, not {init!r}")
        if branches is not None:
            branches = whole_number(branches, "branches", 0, MAX_BRANCHES)
        longest, total = max(map(len, records)), sum(map(len, records))
        widest = min(max(longest // 40, min(total // 80, longest // 5), 2), _WIDEST)
        # Unasked, other families than lags join only a search that is free to choose its lags.
        has_lags = (outputs, inputs) != (None, None) or any(given.noise)
        is_free = bool(given.n_inputs) and not has_lags and not init and objectives[0] == FREE_RUN
        return cls(
            None if outputs is None else given.outputs,
            None if inputs is None and given.n_inputs else given.inputs,
            given.noise,
            given.n_inputs,
            widest,
            branches,
            bases,
            objectives,
            init,
            None if states is None and is_free else given.states,
            _choose_hysteresis(options, records[0], is_free),
        )

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return len(self.noise)

    @property
    def smallest(self) -> Structure:
        """The structure that needs the fewest samples."""
        return Structure(self.lags(1, 0), self.objectives[0], self.branches or 0, self.bases[0])

    @property
    def has_open_lags(self) -> bool:
        """Whether any lags are to be chosen."""
        return self.outputs is None or self.inputs is None

    @property
    def is_open(self) -> bool:
        """Whether anything but the loss is to be chosen."""
        shape = self.branches is None or (self.branches > 0 and len(self.bases) > 1)
        return self.has_open_lags or shape or self.hysteresis is not False

    @property
    def needs_branches(self) -> bool:
        """Whether the user asked for branches, or gave a model to begin with."""
        return bool(self.branches or self.start)

    def allows(self, structure: Structure) -> bool:
        """Whether `structure` may be the result, and is not only a baseline."""
        if self.branches and not structure.branches:
            return False
        return bool(structure.lags.elements) or not self.hysteresis

    def lags(
        self, order: int, input_order: int, delays: Sequence[int] = (), states: int = 0
    ) -> Lags:
        """What the user gave, and otherwise these orders and states, each input after its delay."""
        outputs = (self.span(1, order),) * self.n_outputs
        inputs = tuple(self.span(d, input_order + 1) for d in delays or [0] * self.n_inputs)
        lags = Lags(outputs, inputs, self.noise, self.states or states)
        if self.start:
            given = self.start.structure.lags
            lags = replace(lags, elements=given.elements, memory=given.memory)
        return self.admit(lags)

    def span(self, first: int, count: int) -> tuple[int, ...]:
        """`count` lags from the `first`, or as many as are allowed."""
        return tuple(
            range(first, min(first + count, max(self.widest, first + self.widest // 3) + 1))
        )

    def admit(self, lags: Lags) -> Lags:
        """`lags` with those that the user gave put back."""
        return replace(
            lags,
            outputs=lags.outputs if self.outputs is None else self.outputs,
            inputs=lags.inputs if self.inputs is None else self.inputs,
        )

    def family(self, name: Family) -> list[Basis]:
        """The allowed bases of one family, smallest first."""
        return [basis for basis in self.bases if basis.family == name]


def _without_time(options: Options, record: Record) -> Options:
    """`options` with no lags and no states, or an error if they ask for some."""
    outputs = 0 if options.output_lags is None else options.output_lags
    inputs = 0 if options.input_lags is None else options.input_lags
    if not record.input_names:
        raise ValueError("a rate-independent model follows its input, but the record has none")
    lags = Lags.for_record(record, outputs, inputs, options.noise_lags, options.states or 0)
    if not lags.is_rate_independent:
        raise ValueError(f"a rate-independent model has no lags or states, but this has {lags}")
    return replace(options, output_lags=outputs, input_lags=inputs, states=0)


def _choose_hysteresis(options: Options, record: Record, is_free: bool) -> bool | None:
    """Whether the model has memory elements; None if the data are to say."""
    one_of(options.hysteresis, "hysteresis", (None, True, False))
    if options.hysteresis is not None:
        if options.hysteresis and not record.input_names:
            raise ValueError("memory elements follow an input, but the record has none")
        return bool(options.hysteresis)
    if options.rate_independent or (is_free and options.branches != 0):
        return None
    return False


def _suitable(allowed: list[Objective], records: Sequence[Record]) -> tuple[Objective, ...]:
    """The `allowed` losses that suit the records, the likeliest first.

    A free run gets a new state after each gap in the inputs, so with many gaps it fits anything.
    """
    missing = np.concatenate([np.isnan(record.inputs).any(axis=1) for record in records])
    if np.mean(missing[1:] > missing[:-1]) > _MANY_GAPS:
        return (allowed[-1],)
    return tuple(allowed if records[0].input_names else allowed[::-1])


def allowed_bases(
    family: Family | None, degree: int | None, knots: int | None
) -> tuple[Basis, ...]:
    """The bases that these options allow. A degree implies polynomials, and knots a spline."""
    one_of(family, "basis", (None, *FAMILIES))
    if knots is not None:
        if family not in (None, "spline") or degree not in (None, 3):
            raise ValueError('knots belong to the basis "spline", whose degree is 3')
        return (Basis("spline", knots=knots),)
    if degree is not None and family in (None, "polynomial"):
        return (Basis("polynomial", degree),)
    if degree is not None and (family, degree) != ("spline", 3):
        raise ValueError(f'degree={degree} belongs to the basis "polynomial", not "{family}"')
    bases = [Basis("polynomial", d) for d in _DEGREES] + [Basis("spline", knots=k) for k in _KNOTS]
    return tuple(basis for basis in [*bases, Basis("tanh")] if family in (None, basis.family))
