"""A workflow whose outputs are of every awkward kind, and commands run inside the test's process."""

from click.testing import CliRunner

from caper_like.cli.main import launcher
from tests.support.cli import write

WDL = """version development
workflow w {
  input { File raw  Directory private }
  call before
  call t { input: raw = raw, private = private, made = before.made }
  output {
    Directory d = t.d  File linked = t.linked  File hard = t.hard  File own = t.own
    File list = write_lines([t.listed])  File table = t.table  File log = t.log
  }
}
task before { command <<< mkdir made; echo made >made/m >>> output { Directory made = "made" } }
task t {
  input { File raw  Directory private  Directory made }
  command <<<
    mkdir -p d/empty d/sub; echo data >d/sub/x; echo beside >beside; ln -s ../beside d/beside
    ln -s ~{private} d/private; ln -s ~{raw} d/raw; ln -s ~{made} d/made
    ln -s ~{raw} linked.txt; ln -L ~{raw} hard.txt; echo own >own.txt
    echo 1 >listed.txt; echo 2 >in-table.txt; echo 3 >by-name.txt; echo 4 >scratch.txt
    printf 'a\\t%s\\nby-name.txt\\n' "$PWD/in-table.txt" >table.tsv; echo "Reading $PWD/scratch.txt" >log.txt
  >>>
  output {
    Directory d = "d"  File linked = "linked.txt"  File hard = "hard.txt"  File own = "own.txt"
    File listed = "listed.txt"  File table = "table.tsv"  File log = "log.txt"
  }
}
"""


def awkward():
    """The arguments for it."""
    raw, private = write("raw.txt", "raw\n"), write("private/patients.txt", "names\n").parent
    return write("w.wdl", WDL), f"raw={raw}", f"private={private}"


def command(*words):
    """For one that starts no run. It raises what the program would print."""
    return CliRunner().invoke(launcher, list(map(str, words)), standalone_mode=False, catch_exceptions=False)
