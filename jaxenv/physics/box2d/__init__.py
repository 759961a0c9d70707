"""Box2D 2.3's step, for convex bodies that are hinged together and collide with a terrain but not with each other.

The algorithms and tolerances are those of Erin Catto's Box2D. Its iterations do not converge on Gymnasium's lander,
so their order and number are part of the task. `world.step` is the way in.
"""
