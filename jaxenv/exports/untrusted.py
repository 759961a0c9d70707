"""What an export does about a step that cannot be trusted. It runs in plain Python, so it can raise."""

import warnings
from typing import Any

from jaxenv.core.status import Status, explain


def report(status: int) -> None:
    """Where Gymnasium would go on, as it does when a simulator diverges, the step is truncated, with a warning."""
    if status == Status.INVALID_PARAMETER:  # An action that Gymnasium would refuse never gets as far as a step.
        raise ValueError(f"This step cannot be taken, because {explain(status)}")
    warnings.warn(f"A step was truncated, because {explain(status)}", RuntimeWarning, stacklevel=1)


def with_status(info: dict[str, Any], status: int) -> dict[str, Any]:
    """The `info` of any other step stays as the original's is."""
    return {**info, "status": Status(status)} if status else info
