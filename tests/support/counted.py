"""A workflow that shows how often each of its tasks really ran."""

from pathlib import Path

from tests.support.cli import eventually, write
from tests.support.scheduler_suite import until_exists


def counted(wait=None, runtime=""):
    """first, then slow inside a subworkflow, then last. slow waits for the file `go`, unless told how to wait."""
    here = Path.cwd()
    write(
        "lib.wdl",
        f"""version 1.0
        workflow sub {{ input {{ String after }} call step as slow {{ input: name = "slow", after = after, line = "{wait or until_exists("go")}" }}
          output {{ String done = slow.done }} }}
        task step {{ input {{ String name  String after  String line = "" }}
          command <<< echo ~{{name}} >>{here}/counter; ~{{line}} >>> runtime {{ {runtime} }} output {{ String done = name }} }}""",
    )
    return write(
        "w.wdl",
        """version 1.0
        import "lib.wdl"
        workflow w { input { String tag = "" }
          call lib.step as first { input: name = "first", after = tag }
          call lib.sub { input: after = first.done }
          call lib.step as last { input: name = "last", after = sub.done }
          output { String done = last.done } }""",
    )


def ran():
    return Path("counter").read_text().split() if Path("counter").exists() else []


def until_slow_runs():
    eventually(lambda: "slow" in ran())


ONCE_EACH = ["first", "slow", "last"]
