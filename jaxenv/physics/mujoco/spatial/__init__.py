"""The engine for any tree of bodies. It unrolls joints and loops over contacts, so code grows with joints alone.

Vectors are in the world's axes. Each tree of joints has a *base*, a point that moves with its first body, and its
places, twists and wrenches are about that. So the sweeps need no transforms, and distance costs no precision.
"""
