"""MuJoCo's step for trees of bodies that move in a plane.

MuJoCo's constraints are soft: each row that pushes adds a quadratic cost on the accelerations. Once it is known which
rows push, a floor contact is extra inertia on its link and a joint limit is extra armature. So a step of Newton's
method is one pass of the articulated-body algorithm, and it is repeated until the set of rows stays the same.
`integration.simulate` is the way in.
"""
