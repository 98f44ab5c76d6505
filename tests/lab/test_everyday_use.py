"""Two Unix users, each with a private project and home, in the stateful test of everyday use."""

import shutil

import pytest

from tests.support.cli import Launcher
from tests.support.everyday_use import try_everyday_use
from tests.support.study import Study
from tests.support.study_model import FinishedTasks
from tests.support.users import command_as


def two_users(originals, _):
    top, finished, studies = originals.top, FinishedTasks(), []
    lab = top / "lab"
    lab.mkdir(), shutil.chown(lab, group="users"), lab.chmod(0o770)
    for user in ("nobody", "daemon"):
        home = top / user
        home.mkdir(mode=0o700), shutil.chown(home, user)
        variables = {"HOME": str(home), "LAUNCHER_HOME": f"{home}/home", "LAUNCHER_FILE_DB": f"{lab}/store"}
        launcher = Launcher(command_as(user, groups="users", umask="077"))
        studies.append(Study(home, originals, finished, launcher, variables))
    return studies


@pytest.mark.long
@pytest.mark.usefixtures("embedded")
def test_everyday_use_by_two_users():
    try_everyday_use(two_users, episodes=1)
