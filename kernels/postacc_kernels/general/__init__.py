"""The general solver: least squares of any smooth function on every prefix of a series.

`panels` compresses a prefix to a few weighted points, `projection` removes the linear parameters, and `levenberg`
minimises over the others, from the points of `starts`.
"""
