"""Sampling, logging and playing that do not wait for a learner."""

from jaxenv.realtime.feed import Batch, Feed
from jaxenv.realtime.logger import Logger
from jaxenv.realtime.playing.dataset import recording_to_minari
from jaxenv.realtime.playing.game import play
from jaxenv.realtime.playing.recording import load_recording
from jaxenv.realtime.sampler import Sampler

__all__ = ["Batch", "Feed", "Logger", "Sampler", "load_recording", "play", "recording_to_minari"]
