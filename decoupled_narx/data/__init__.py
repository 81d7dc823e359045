"""Records, lags, regressors, excitation signals and file readers."""
