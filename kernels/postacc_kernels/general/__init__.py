"""The general solver: least squares of any smooth function on every prefix of a series.

`tables` holds the prefixes, which `panels` compresses to a few weighted points. `projection` removes the linear
parameters, and `levenberg` minimises over the others. `attempts` runs that from the points of `starts` and from
earlier `solutions`, under the weights of `huber` if asked. `tracking` carries a solution on to longer prefixes.
"""
