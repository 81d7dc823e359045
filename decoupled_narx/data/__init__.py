"""Records, lags, regressors, excitation signals and file readers."""

import lazy_loader

# The public `decoupled_narx.memory` is looked up here, perhaps before anything has imported it.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["memory"])
