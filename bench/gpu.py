"""The GPU's results against the CPU's, and its speed beside jaxopt's: python -m bench.gpu

`--device cpu --curves 64` runs the same steps without a GPU.
"""

import argparse

import jax
import numpy as np

import postacc_jax as pa
from bench import peers
from bench.data import PAPER, RECENT, from_family
from bench.speed import cost
from bench.timing import best_time, report
from postacc_jax.sweep.executors import find_devices


def agreement(name, device, settings):
    """The largest gap between the devices' forecasts at twice the size, and whether all stops are the same."""
    curves, results = pa.Curves(*from_family(name, 8, 400)), []
    for one in (device, jax.devices("cpu")[0]):
        with jax.default_device(one):
            traces = pa.fit_traces(curves, name, **settings)
            results.append((traces.evaluate(slice(None), 2 * curves.size), traces.stop().level))
    (forecast, stop), (cpu_forecast, cpu_stop) = results
    return np.nanmax(np.abs(forecast - cpu_forecast)), np.array_equal(stop, cpu_stop, equal_nan=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument(
        "--curves", type=int, default=16_384, help="of 1,600 levels; a 16th for the general solver"
    )
    parser.add_argument("--patterns", nargs="*", default=list(pa.PATTERNS))
    arguments = parser.parse_args()
    try:
        device = find_devices(arguments.device)[0]
    except pa.InputError as error:
        parser.exit(2, f"{error}\n")
    print(f"{device.device_kind}, JAX {jax.__version__}; millions of trends a second, from NumPy to NumPy")
    for name in arguments.patterns:
        gaps, equal = zip(*(agreement(name, device, settings) for settings in (PAPER, RECENT)), strict=True)
        gap, same = max(gaps), all(equal)
        with jax.default_device(device):
            count = arguments.curves if pa.PATTERNS[name].structure.grid else max(arguments.curves // 16, 1)
            rate = 1e-6 / cost(name, count, 1600)
            few, jaxopt = from_family(name, max(arguments.curves // 1024, 1), 1600), peers.jaxopt_traces(name)
            peer_rate = few[0].size / 1e6 / best_time(lambda few=few, jaxopt=jaxopt: jaxopt(*few), 1)
        report(
            name,
            f"{rate:.2f}, jaxopt {peer_rate:.4f}: {rate / peer_rate:.0f}x",
            *(("200", rate >= 200) if name == "pow3" else ()),
        )
        report(
            "  against the CPU",
            f"forecasts within {gap:.1e} points; stops {'equal' if same else 'differ'}",
            "1e-4",
            gap <= 1e-4 and same,
        )


if __name__ == "__main__":
    main()
