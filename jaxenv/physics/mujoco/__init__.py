"""MuJoCo's step, for any tree of bodies. It unrolls joints and loops over contacts, so code grows with joints alone.

MuJoCo's constraints are soft: each row that pushes adds a quadratic cost on the accelerations. Once it is known which
rows push, a floor contact is extra inertia on its link and a joint limit is extra armature. So a step of Newton's
method is one pass of the articulated-body algorithm, and it is repeated until the set of rows stays the same.

Vectors are in the world's axes, so the sweeps turn nothing. A link's twists, wrenches and inertias are about its own
origin: about a shared point, long levers would round a foot's inertia away. Places are from the *base* of their tree,
a point that moves with its first body, so distance costs no precision. What is known to be zero is left out while
tracing, so a model that moves in a plane pays for two dimensions.
"""
