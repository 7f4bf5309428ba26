"""The grid solver: one exponential shape parameter, scanned and tracked on running sums."""
