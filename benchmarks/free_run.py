"""The free run of the Bouc-Wen model that `identify` chooses, beside that of jax-sysid's model.

Both are fitted and timed afresh, one after the other, on one core. The time is that of simulating
and scoring the sine sweep.
"""

from benchmarks.accuracy import run_ours
from benchmarks.peers import run_peer
from benchmarks.section import Options, print_table

_SET = "bouc_wen"


def main(options: Options) -> None:
    """Print each tool's time for a sample, and its ratio to jax-sysid's."""
    theirs = run_peer("jax-sysid", _SET)
    ours = run_ours(_SET, n_jobs=1)
    print_table(
        ["Tool", "Model", "ns a sample", "Over jax-sysid's"],
        (
            [
                tool,
                run.setting,
                1e9 / run.samples_per_second,
                theirs.samples_per_second / run.samples_per_second,
            ]
            for tool, run in {"jax-sysid": theirs, "ours": ours}.items()
        ),
    )
