import jax

jax.config.update("jax_numpy_rank_promotion", "allow")  # The suites' own code needs it.
