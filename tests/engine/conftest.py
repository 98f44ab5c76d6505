import pytest


@pytest.fixture(autouse=True)
def real_engine(engine):
    return engine
