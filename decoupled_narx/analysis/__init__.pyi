from .bound import output_bound as output_bound
from .complexity import effective_parameters as effective_parameters
from .complexity import singular_values as singular_values
from .linearization import Linearization as Linearization
from .linearization import equilibria as equilibria
from .linearization import linearize as linearize
