"""A seeded, stateful test that varies what users do. TEST_EPISODES and TEST_SEED make it longer, or another.

Two projects have the same labels. After each step: a success equals a run from nothing, `plan` foretold what ran, nothing
ran needlessly, no original has changed, and neither project has lost an output or a gathered file.
"""

import os
import shutil
import tempfile
from pathlib import Path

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

from tests.support.study import SUBJECTS, Originals

_THEN = st.sampled_from(["", "run", "cohort", "kill"])


class EverydayUse(RuleBasedStateMachine):
    def __init__(self, make_studies):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.top.chmod(0o777)
        self.originals, self.make_studies, self.studies = Originals(self.top), make_studies, []

    @property
    def study(self):
        return self.studies[0]

    @initialize(shares_a_store=st.booleans())
    def first_runs(self, shares_a_store):
        self.studies = self.make_studies(self.originals, shares_a_store)
        self.studies[1].run_cohort()
        self.study.run()

    @rule(then=_THEN)
    def change_projects(self, then):
        self.studies.reverse()
        self._then(then)

    @rule(subject=st.sampled_from(SUBJECTS), keeps_time=st.booleans(), then=_THEN)
    def edit(self, subject, keeps_time, then):
        self.study.edit(subject, keeps_time)
        self._then(then)

    @rule(at_the_top=st.booleans())
    def add_a_sample(self, at_the_top):
        self.study.add_a_sample(at_the_top)

    @rule()
    def change_what_does_not_count(self):
        self.study.change_what_does_not_count()

    @rule(force=st.sampled_from([None, None, "build", "align"]), frees=st.booleans())
    def run(self, force, frees):
        self.study.run(force, frees)

    @rule(frees=st.booleans())
    def run_cohort(self, frees):
        self.study.run_cohort(frees)

    @precondition(lambda self: not self.study.lost)
    @rule()
    def kill(self):
        self.study.add_a_sample(at_the_top=True)
        self.study.kill()

    @precondition(lambda self: self.study.lost)
    @rule(way=st.sampled_from(["resume", "resume", "abort"]))
    def go_on(self, way):
        self.study.resume() if way == "resume" else self.study.abort()

    @precondition(lambda self: self.study.last)
    @rule()
    def rerun(self):
        self.study.rerun()

    @precondition(lambda self: self.study.cohort)
    @rule(copies=st.booleans())
    def gather(self, copies):
        self.study.gather(copies)

    @precondition(lambda self: not self.study.lost)
    @rule(data=st.data(), is_whole=st.booleans(), then=_THEN)
    def clean_up(self, data, is_whole, then):
        name = data.draw(st.sampled_from([*sorted(self.study.labels), "--superseded", "--cache"]))
        self.study.clean_up(name, is_whole)
        self._then(then)

    @precondition(lambda self: not self.study.lost)
    @rule(then=_THEN)
    def move(self, then):
        self.study.move()
        self._then(then)

    @invariant()
    def no_file_is_harmed(self):
        self.originals.check()
        for study in self.studies:
            study.check_outputs()

    def teardown(self):
        for study in self.studies:
            study.close()
        shutil.rmtree(self.top)

    def _then(self, action):
        if action and not self.study.lost:
            {"run": self.study.run, "cohort": self.study.run_cohort, "kill": self.study.kill}[action]()


def try_everyday_use(make_studies, episodes):
    episodes, number = int(os.environ.get("TEST_EPISODES", episodes)), int(os.environ.get("TEST_SEED", "1"))
    limits = settings(max_examples=episodes, stateful_step_count=14, phases=[Phase.generate], derandomize=False)
    run_state_machine_as_test(seed(number)(lambda: EverydayUse(make_studies)), settings=limits)
