"""Pure JAX array functions. Nothing here reads a file or knows what the numbers mean.

The solvers' arrays have these axes. A *lane* is one of the series or problems that are worked on side by side, as
in a vector register. A *row* is one point of every lane. A *node* is one shape of a grid, or one point of a
quadrature rule.
"""
