"""A seeded, stateful test that varies what users do. TEST_EPISODES and TEST_SEED make it longer, or another.

After each step: a success equals a run from nothing, `plan` foretold what ran, nothing ran needlessly, and no original
has changed.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.study import SUBJECTS, Study


class EverydayUse(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.study = Study(self.top)

    @initialize()
    def first_run(self):
        self.study.run()

    @rule(
        subject=st.sampled_from(SUBJECTS), keeps_time=st.booleans(), then=st.sampled_from(["", "run", "cohort", "kill"])
    )
    def edit(self, subject, keeps_time, then):
        self.study.edit(subject, keeps_time)
        if then and not self.study.lost:
            {"run": self.study.run, "cohort": self.study.run_cohort, "kill": self.study.kill}[then]()

    @rule(at_the_top=st.booleans())
    def add_a_sample(self, at_the_top):
        self.study.add_a_sample(at_the_top)

    @rule()
    def change_what_does_not_count(self):
        self.study.change_what_does_not_count()

    @rule(force=st.sampled_from([None, None, "build", "align"]))
    def run(self, force):
        self.study.run(force)

    @rule()
    def run_cohort(self):
        self.study.run_cohort()

    @precondition(lambda self: not self.study.lost)
    @rule()
    def kill(self):
        self.study.add_a_sample(at_the_top=True)
        self.study.kill()

    @precondition(lambda self: self.study.lost)
    @rule(way=st.sampled_from(["resume", "resume", "abort"]))
    def go_on(self, way):
        self.study.resume() if way == "resume" else self.study.abort()

    @rule()
    def rerun(self):
        self.study.rerun()

    @invariant()
    def no_original_has_changed(self):
        self.study.check_originals()

    def teardown(self):
        self.study.close()
        shutil.rmtree(self.top)


@pytest.mark.long
@pytest.mark.usefixtures("embedded")
def test_everyday_use():
    episodes, number = int(os.environ.get("TEST_EPISODES", "2")), int(os.environ.get("TEST_SEED", "1"))
    limits = settings(max_examples=episodes, stateful_step_count=12, phases=[Phase.generate], derandomize=False)
    run_state_machine_as_test(seed(number)(EverydayUse), settings=limits)
