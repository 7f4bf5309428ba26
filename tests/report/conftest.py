import matplotlib
import pytest
from matplotlib.figure import Figure

matplotlib.use("agg")


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()
