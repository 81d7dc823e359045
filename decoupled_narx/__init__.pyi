from .data.lags import Lags as Lags
from .data.record import Record as Record
from .functions.branch import Branch as Branch
from .functions.decoupled import DecoupledFunction as DecoupledFunction
from .functions.polynomial import Polynomial as Polynomial
