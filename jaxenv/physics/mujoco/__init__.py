"""MuJoCo's `mj_step`, for any tree of bodies. docs/engine.md gives its equations and its stages.

Vectors are in the world's axes, so the sweeps over the tree rotate nothing. A link's twists, wrenches and inertias are
about its own origin: about a shared point, long levers would round a foot's inertia away. Positions are measured from
the *base* of their tree, a point that moves with its first body, so distance costs no precision. What is known to be
zero is left out while tracing, so a model that moves in a plane pays for two dimensions.
"""
