import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Loading a model collects garbage, which would walk all of torch and transformers in every test."""
    gc.freeze()
    yield
    gc.unfreeze()
