"""Rebuilds the shipped weights: python -m postacc_jax.forecasts.training FOLDER"""

import argparse
from pathlib import Path

from postacc_jax.forecasts.forecaster import WEIGHTS, Forecaster
from postacc_jax.forecasts.training import shipped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the curves that docs/forecaster.md lists")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument(
        "--without", nargs="*", default=[], choices=list(shipped.SHARES), help="sources to leave out"
    )
    arguments = parser.parse_args()
    Forecaster(shipped.train(arguments.folder, arguments.seed, arguments.without)).save(
        arguments.out, force=True
    )


if __name__ == "__main__":
    main()
