"""The plot of which family predicts best."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from postacc_jax.errors import InputError
from postacc_jax.report import canvas
from postacc_jax.report.labels import counted, points
from postacc_jax.report.ranking import Ranking
from postacc_jax.store import Store

_ROWS = 16


def plot_ranking(store: Store | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A sweep's patterns and settings, the last value and the forecast, by their mean rank on later observations.

    It takes a store, or some rows of `store.ranking`, and shows the best 16 fits.
    """
    canvas.require(store, (Store, pd.DataFrame), "a Store or its ranking")
    ranking = Ranking.of(store.ranking if isinstance(store, Store) else store)
    if ranking is None:
        raise InputError("there is no ranking: it needs a sweep, of curves with observations to hold out")
    shown = ranking.best(_ROWS)
    ax = canvas.axis(ax, len(shown) + 1)
    ax.plot(shown["mean_rank"], np.arange(len(shown)), "o", markersize=6.5)
    canvas.annotate_rows(ax, list(map(points, shown["median_error"])))
    ax.text(
        1.01,
        1,
        "median error\n(points)",
        transform=ax.transAxes,
        va="bottom",
        fontsize="small",
        color=canvas.GREY,
    )
    for row in np.flatnonzero(shown["baseline"]):
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.12, linewidth=0)
    canvas.name_rows(ax, shown["name"].tolist())
    among = "on later observations" if ranking.together else "within its settings"
    ax.set(xlim=(0.8, np.ceil(shown["mean_rank"].max()) + 0.2), xlabel=f"mean rank {among} (1 is best)")
    ax.locator_params("x", integer=True)
    cut = f"best {_ROWS} of {len(ranking.fits):,} fits" * (len(ranking.fits) > _ROWS)
    return canvas.finish(ax, f"Which family predicts best, on {counted(shown['curves'].max(), 'curve')}", cut)
