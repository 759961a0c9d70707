"""Sampling, logging and playing that do not wait for a learner."""

from jaxenv.live.feed import Batch, Feed
from jaxenv.live.logger import Logger
from jaxenv.live.playing.game import play
from jaxenv.live.playing.recording import load_recording
from jaxenv.live.sampler import Sampler

__all__ = ["Batch", "Feed", "Logger", "Sampler", "load_recording", "play"]
