"""The grid solver: least squares of `offset + amplitude * basis(x; shape)` on every prefix of a series.

`basis` evaluates a grid of shapes, `sums` solves the linear problem at each, and `interpolation` finds the best
shape between them. `scanning` does all that at every point. `tracking`, with `radau`, is cheaper on long series.
"""
