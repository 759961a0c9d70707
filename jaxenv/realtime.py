"""Sampling, logging and playing that do not wait for a learner."""

from jaxenv.logs.logger import Logger
from jaxenv.loops.feed import Batch, Feed
from jaxenv.loops.sampler import Sampler
from jaxenv.playing.game import play
from jaxenv.playing.recording import load_recording

__all__ = ["Batch", "Feed", "Logger", "Sampler", "load_recording", "play"]
