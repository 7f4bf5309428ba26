from .plan import Plan as Plan
from .run import run_sweep as run_sweep
from .verification import verify as verify
