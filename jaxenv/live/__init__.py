"""What runs beside a learner without waiting for it: the sampler, the logger and the window."""
