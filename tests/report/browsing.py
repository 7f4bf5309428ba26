"""What the browser tests share."""

import pytest

import postacc_jax as pa
from postacc_jax.report import page


def written(folder, curves, **sweep):
    """The address of a report on a sweep. It has no plots, which take most of the time."""
    with pytest.MonkeyPatch.context() as patch, pa.run_sweep(curves, folder / "s.h5", **sweep) as store:
        patch.setattr(page, "gallery", lambda *_: {})
        pa.write_report(store, folder / "r.html")
    return (folder / "r.html").as_uri()


def column(page, name):
    """Its cells on the page of rows that is shown."""
    place = page.locator("#table th").all_text_contents().index(name) + 1
    return page.locator(f"#table td:nth-child({place})").all_text_contents()


def whole_column(page, name):
    """Its cells on this page of rows and all later ones."""
    cells = column(page, name)
    while page.is_enabled("#next"):
        page.click("#next")
        cells += column(page, name)
    return cells


def section(page, question):
    return page.locator("section", has=page.get_by_role("heading", name=question))
