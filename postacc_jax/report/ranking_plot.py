"""The plot of which family predicts best."""

import pandas as pd
from matplotlib.axes import Axes

from postacc_jax.errors import InputError
from postacc_jax.report import canvas
from postacc_jax.report.labels import counted, describe
from postacc_jax.store import Store

_SETTINGS = ("kernel", "step", "anchor", "recency")
_MARKERS = "osD^vPX*"


def plot_ranking(store: Store | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The patterns of a sweep, and the last observed value, by their mean rank on later observations.

    It takes a store, or some rows of `store.ranking`. Each of the first 8 settings has its own marker.
    """
    canvas.require(store, (Store, pd.DataFrame), "a Store or its ranking")
    ranking = store.ranking if isinstance(store, Store) else store
    if "mean_rank" not in ranking or ranking["mean_rank"].isna().all():
        raise InputError("there is no ranking: it needs a sweep, of curves with observations to hold out")
    ranking = ranking.dropna(subset="mean_rank")
    varying = [name for name in _SETTINGS if ranking[name].nunique(dropna=False) > 1]
    series = [part for _, part in ranking.groupby(varying or ["anchor"], dropna=False)]
    shown = series[: len(_MARKERS)]
    order = pd.concat(shown).groupby("pattern")["mean_rank"].mean().sort_values().index
    ax = canvas.axis(ax, len(order) + 1)
    for part, marker in zip(shown, _MARKERS, strict=False):
        label = (describe(part.iloc[0][varying].to_dict()) or "all sizes") if varying else ""
        ax.plot(
            part["mean_rank"],
            order.get_indexer(part["pattern"]),
            marker,
            markersize=6.5,
            alpha=0.85,
            label=label,
        )
    if len(shown) == 1:
        errors = ranking.groupby("pattern")["median_error"].first()[order]
        canvas.annotate_rows(ax, [f"{error:.3g}" for error in errors])
        ax.text(
            1.01,
            1,
            "median error\n(points)",
            transform=ax.transAxes,
            va="bottom",
            fontsize="small",
            color=canvas.GREY,
        )
    if "last value" in order:
        row = order.get_loc("last value")
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.12, linewidth=0)
    canvas.name_rows(ax, list(order))
    ax.set(xlim=(0.8, len(order) + 0.2), xlabel="mean rank on later observations (1 is best)")
    ax.locator_params("x", integer=True)
    cut = f"first {len(shown)} of {len(series):,} settings" * (len(shown) < len(series))
    return canvas.finish(
        ax, f"Which family predicts best, on {counted(ranking['curves'].max(), 'curve')}", cut
    )
