from .data.lags import Lags as Lags
from .data.record import Record as Record
