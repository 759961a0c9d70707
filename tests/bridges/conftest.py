import contextlib

import pytest

import jaxenv
from jaxenv.bridges.callback import PUBLIC_PATH_VARIABLE


@pytest.fixture(params=["direct", "public"])
def each_callback(request, monkeypatch):
    monkeypatch.setenv(PUBLIC_PATH_VARIABLE, str(int(request.param == "public")))
    return request.param


@pytest.fixture
def bridge():
    """`from_gym`, in this process unless told otherwise, and closed after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(jaxenv.from_gym(*args, **{"num_workers": 0, **options}))
