"""Box2D 2.3's `b2World::Step`, for hinged convex bodies that collide with a terrain but not with each other.

The algorithms and tolerances are those of Erin Catto's Box2D. Its iterations do not converge on Gymnasium's lander,
so their order and number are part of the task. There are two ways in, which share all the solves: `world.step` for
bodies that are smaller than an edge, and `course_world.step` for those that span many, among boxes.
"""
