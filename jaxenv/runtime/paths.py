"""Paths that users give."""

import os
import re
from pathlib import Path

# A Path has lost one of a URL's two slashes, and then only its scheme gives it away.
_URL = re.compile(r".*://|(gs|gcs|s3a?|az|abfss?|wasbs?|hdfs|hf|https?|s?ftp|file):[/\\]", re.IGNORECASE)


def local_path(name: str, path: str | os.PathLike[str]) -> Path:
    """`path` with `~` expanded. A URL is refused, since it would make a folder with a name like `gs:`."""
    if _URL.match(text := os.fspath(path)):
        raise ValueError(
            f"{name} must be on a local or mounted disk, but {text!r} is a URL. Give a local path and copy the files, "
            "or mount the bucket. A local folder of that name opens by its absolute path."
        )
    return Path(os.path.expanduser(text))  # Like a shell, and unlike pathlib, it leaves ~name alone if no user has it.
