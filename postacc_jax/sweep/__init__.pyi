from .plan import SweepSize as SweepSize
from .run import run_sweep as run_sweep
from .verification import verify as verify
