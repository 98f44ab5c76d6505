from random import Random

import pytest

from tests.fuzzing.targets import TARGETS

CASES = {"wdl": 150, "inputs": 300, "configuration": 300, "sheet": 500, "samples": 300, "scheduler": 300, "records": 30}


@pytest.mark.parametrize("target", TARGETS)
def test_damage_brings_no_traceback_and_no_misreading(target):
    for seed in range(CASES[target]):
        TARGETS[target](Random(seed))
