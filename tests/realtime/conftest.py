import os
import subprocess

import pytest


@pytest.fixture(scope="module")
def display():
    """A virtual screen of this test's own."""
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "800x600x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL) as server:
        os.close(writer)
        with open(reader) as pipe:
            yield f":{int(pipe.readline())}"
        server.terminate()
