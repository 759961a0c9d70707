"""A kernel's derivatives are kernels too. They take its inputs again, so a gradient keeps nothing else of a step.

JAX differentiates a user's function, and knows its custom rules. The physics is too long for that, and has loops that
JAX cannot reverse. So its *program* is differentiated.
"""
