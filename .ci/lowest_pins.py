"""Print each dependency that users install, pinned to the lowest version that is declared."""

import sys
import tomllib
from pathlib import Path

FOR_CONTRIBUTORS = {"test", "dev"}

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = list(project["dependencies"])
for extra, needed in project["optional-dependencies"].items():
    if extra not in FOR_CONTRIBUTORS:
        requirements += needed

for requirement in requirements:
    if ">=" not in requirement:
        sys.exit(f"{requirement!r} in pyproject.toml has no lower bound")
    print(requirement.replace(">=", "==", 1))
