"""A `Solver` turns a `LinearSystem` into a posterior, which never changes afterwards.

`ExactPosterior` solves a whole context, and a `TileSolver` one tile of a large one.
"""
