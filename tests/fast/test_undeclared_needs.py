"""Files that a workflow needs without declaring them, once they are reused, deleted or moved."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import eventually, write
from tests.support.embedded import outputs, reused, run
from tests.support.scheduler_suite import until_exists

pytestmark = pytest.mark.usefixtures("embedded")
CAT = 'task cat { input { File f  Int n = 1 } command <<< cat ~{f} >out >>> output { File out = "out" } }\n'


def workflow(body, *tasks):
    return f"version 1.2\nworkflow w {{ input {{ Int n = 1 }} {body} }}\n{CAT}" + "\n".join(tasks)


def text_of(found):
    return Path(found["out"]).read_text()


def test_the_work_folder_itself_may_be_an_output():
    task = 'task t { command <<< echo 1 >x >>> output { Directory all = "." } }'
    found = outputs(workflow("call t  output { Directory out = t.all }", task), delete_intermediates=True)
    assert Path(found["out"], "x").read_text() == "1\n"


@pytest.mark.parametrize("output", ['"~{d}/y"', '"link"'])
def test_a_file_that_is_picked_from_a_folder_keeps_it(output):
    make = 'task make { command <<< mkdir q; echo 2 >q/y >>> output { Directory d = "q" } }'
    pick = f"task pick {{ input {{ Directory d }} command <<< ln -s ~{{d}}/y link >>> output {{ File f = {output} }} }}"
    body = (
        "call make  call pick { d = make.d }  call cat { f = pick.f }  output { File out = pick.f  File b = cat.out }"
    )
    assert text_of(outputs(workflow(body, make, pick), delete_intermediates=True)) == "2\n"


def test_a_repeated_run_never_mixes_two_results_of_a_task():
    task = 'task t { command <<< date +%N | tee stats >bam >>> output { File bam = "bam"  File stats = "stats" } }'
    wdl = workflow("call t  call cat { f = t.bam, n }  output { File out = cat.out  File stats = t.stats }", task)
    for number in (1, 2, 2, 1):
        found = outputs(wdl, {"n": number}, delete_intermediates=True)
        assert text_of(found) == Path(found["stats"]).read_text()


@pytest.mark.parametrize("frees", [False, True])
@pytest.mark.parametrize("path", ['t.bam + ".bai"', "read_lines(t.list)[0]"])
def test_a_file_that_is_known_by_its_name_or_from_a_list(path, frees):
    command = "touch a.bam; echo index | tee a.bam.bai >chunk; echo $PWD/chunk >list"
    task = f'task t {{ command <<< {command} >>> output {{ File bam = "a.bam"  File list = "list" }} }}'
    wdl = workflow(f"call t  call cat {{ f = {path}, n }}  output {{ File out = cat.out }}", task)
    run(wdl, delete_intermediates=frees)
    assert reused(run(wdl, delete_intermediates=frees)) == {"t": [True], "cat": [True]}
    assert text_of(outputs(wdl, {"n": 2}, delete_intermediates=frees)) == "index\n"


def test_a_list_of_a_removed_projects_files_is_made_again():
    make = 'task make { command <<< echo bam >bam; echo $PWD/bam >list >>> output { File list = "list" } }'
    read = "task read { input { File list  Int n } command <<< cat $(cat ~{list}) >>> output { File out = stdout() } }"
    wdl = workflow("call make  call read { list = make.list, n }  output { File out = read.out }", make, read)
    run(wdl, local_out_dir="one", file_db="lab/store")
    shutil.rmtree("one")
    assert reused(run(wdl, local_out_dir="two", file_db="lab/store")) == {"make": [True], "read": [True]}
    assert text_of(outputs(wdl, {"n": 2}, local_out_dir="two", file_db="lab/store")) == "bam\n"


def test_the_last_run_to_need_a_file_deletes_it(launcher):
    make = 'task make { command <<< echo bam >bam >>> output { File bam = "bam" } }'
    command = f"touch {Path.cwd()}/waits-~{{n}}; {until_exists('go-~{n}')}"
    wait = f"task wait {{ input {{ File f  Int n }} command <<< {command} >>> runtime {{ cpu: 0.1 }} }}"
    wdl = write("w.wdl", workflow("call make  call wait { f = make.bam, n }  output {}", make, wait))
    first = launcher.start("run", wdl, "n=1", "--delete-intermediates")
    eventually(Path("waits-1").exists)
    second = launcher.start("run", wdl, "n=2", "--delete-intermediates")
    eventually(lambda: list(Path("w").glob("*/call-make/cacheCopy/execution/bam")))
    write("go-1", ""), first.wait()
    assert list(Path("w").glob("*/call-make/execution/bam"))
    write("go-2", ""), second.wait()
    assert not list(Path("w").glob("*/call-make/execution/bam"))


def test_after_a_move_a_list_in_a_directory_is_made_again_once_it_is_needed():
    make = (
        'task make { command <<< mkdir d; echo bam >d/bam; echo $PWD/d/bam >d/list >>> output { Directory d = "d" } }'
    )
    command = "cat $(cat ~{d}/list) || true"
    read = f"task read {{ input {{ Directory d  Int n }} command <<< {command} >>> output {{ File out = stdout() }} }}"
    wdl = workflow("call make  call read { d = make.d, n }  output { File out = read.out }", make, read)
    run(wdl, local_out_dir="one")
    Path("one").rename("two")
    assert reused(run(wdl, local_out_dir="two")) == {"make": [True], "read": [True]}
    assert text_of(outputs(wdl, {"n": 2}, local_out_dir="two")) == "bam\n"
