"""Size limits, set above real use and checked before anything large is allocated."""

MAX_LAG = 10_000
MAX_REGRESSORS = 1_000
MAX_STATES = 70
MAX_DEGREE = 20
MAX_KNOTS = 100
MAX_BRANCHES = 500
MAX_FITTED_TERMS = 6_000
MAX_TERMS = 200_000
MAX_PARAMETERS = 6_000
MAX_MODEL_FILE_BYTES = 64_000_000
LARGE_TABLE = 1 << 21  # entries, past which sparing a copy is worth some time


def check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a job of `size` `what` if that is past `limit`, and say how to make it fit."""
    if size > limit:
        raise ValueError(f"{size:,} {what} are past the limit of {limit:,}; {remedy}")
