"""MuJoCo's step, by two engines: one for any tree of bodies, and a faster one for those that move in a plane.

MuJoCo's constraints are soft: each row that pushes adds a quadratic cost on the accelerations. Once it is known which
rows push, a floor contact is extra inertia on its link and a joint limit is extra armature. So a step of Newton's
method is one pass of the articulated-body algorithm, and it is repeated until the set of rows stays the same.

Both engines take the loader's `Model`, and share the joint forces, the softness of rows and the integrators.
"""
