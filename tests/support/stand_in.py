"""Stand-ins for PBS and LSF, which cannot be installed here: stand_in.py STATE_FOLDER DIALECT COMMAND ARGUMENT...

They run jobs for real and print what the manuals show. A job's fate can be dictated through STATE_FOLDER/ID.fate.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path

COMMANDS = {
    "torque": ("qsub", "qstat", "qdel", "qselect"),
    "pro": ("qsub", "qstat", "qdel", "qselect"),
    "lsf": ("bsub", "bjobs", "bkill", "bqueues"),
}


def install(folder, dialect):
    folder.mkdir()
    for command in COMMANDS[dialect]:
        (folder / command).write_text(
            f'#!/bin/sh\nexec {sys.executable} -S {__file__} {folder} {dialect} {command} "$@"\n'
        )
        (folder / command).chmod(0o755)


def born(pid):
    """A process's start time, which tells it from a later one with the same id. None once it has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19]
    return None


def publish(path, value):
    """Another command may be reading it."""
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(value))
    partial.replace(path)


def kill(folder, job_id, **fate):
    number = job_id.partition(".")[0]
    job = json.loads((folder / f"{number}.job").read_text())
    if not (folder / f"{number}.fate").exists():
        publish(folder / f"{number}.fate", fate)
        if job["born"] and born(job["pid"]) == job["born"]:
            with suppress(ProcessLookupError):
                os.killpg(job["pid"], signal.SIGKILL)


def jobs(folder):
    for file in sorted(folder.glob("*.job")):
        fate = file.with_suffix(".fate")
        yield {
            "number": file.stem,
            **json.loads(file.read_text()),
            **json.loads((fate.exists() and fate.read_text()) or "{}"),
        }


def refuse(words, code=1):
    print(words, file=sys.stderr)
    sys.exit(code)


def new_number(folder):
    """A leader may submit its first task while the command that submitted the leader is still at work."""
    for number in map(str, count(100)):
        with suppress(FileExistsError):
            (folder / f"{number}.taken").mkdir()
            return number
    return None


def submit(folder, dialect, arguments):
    options = dict(pairwise(arguments))
    if options.get("-q", "batch") != "batch":
        refuse(f"{options['-q']}: No such queue. Job not submitted." if dialect == "lsf" else "qsub: Unknown queue")
    if dialect == "pro" and "nodes=" in " ".join(arguments):
        refuse("qsub: node(s) specification error")
    number = new_number(folder)
    job_id = number if dialect == "lsf" else f"{number}.server.example"
    pid = None
    if not {"-h", "-H"} & set(arguments):
        script = '/bin/bash "$0" >>"$1" 2>&1; echo "{\\"status\\": $?}" >"$2.new"; mv -n "$2.new" "$2"'
        environment = os.environ | {"LSB_JOBID" if dialect == "lsf" else "PBS_JOBID": job_id}
        command = ["/bin/sh", "-c", script, arguments[-1], options["-o"], folder / f"{number}.fate"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        pid = subprocess.Popen(command, env=environment, start_new_session=True, **quiet).pid
    name = options.get("-N") or options["-J"]
    publish(folder / f"{number}.job", {"name": name, "pid": pid, "born": born(pid), "arguments": arguments})
    print("You have used 12 of 500 GB.")
    print(f"Job <{number}> is submitted to default queue <batch>." if dialect == "lsf" else job_id)


def qstat(folder, dialect, arguments):
    if "--version" in arguments:
        print("pbs_version = 22.05.11" if dialect == "pro" else "Version: 6.1.3")
    elif "-Q" in arguments:
        print(
            "Queue              Max    Tot   Ena   Str\n----------------   ---   ----   ---   ---\nbatch                0      0   yes   yes"
        )
    known = {job["number"]: job for job in jobs(folder)}
    for job_id in (argument for argument in arguments if argument[0].isdigit()):
        job = known[job_id.partition(".")[0]]
        if "status" in job and dialect == "pro" and "-x" not in arguments:
            refuse(f"qstat: {job_id} Job has finished, use -x or -H to obtain historical job information", 35)
        state = "R" if "status" not in job else "F" if dialect == "pro" else "C"
        print(f"Job Id: {job_id}\n    Job_Name = {job['name']}\n    job_state = {state}\n    exec_host = node7/0")
        print("    Variable_List = PBS_O_HOME=/home/user,\n\tPBS_O_LANG=C\n    resources_used.mem = 2048kb")
        if "status" in job:
            print(f"    {'Exit_status' if dialect == 'pro' else 'exit_status'} = {job['status']}\n")


def bjobs(folder):
    if not list(jobs(folder)):
        refuse("No job found", 255)
    for job in jobs(folder):
        state = "RUN" if "status" not in job else "EXIT" if job["status"] else "DONE"
        print(f"{job['number']}|{state}|{job['name']}|2*node7|2 Mbytes|{job.get('reason', '-')}|-")


def main(state, dialect, command, *arguments):
    folder = Path(state)
    if (folder / "down").exists():
        refuse(
            "LSF is down. Please wait ..."
            if dialect == "lsf"
            else f"{command}: cannot connect to server pbs (errno=111)",
            255,
        )
    if command in ("qsub", "bsub"):
        submit(folder, dialect, arguments)
    elif command == "qstat":
        qstat(folder, dialect, arguments)
    elif command == "bjobs":
        bjobs(folder)
    elif command == "bqueues":
        print("QUEUE_NAME      PRIO STATUS          MAX\nbatch            30  Open:Active       -")
    elif command == "qselect":
        print("\n".join(f"{job['number']}.server.example" for job in jobs(folder) if job["name"] == arguments[1]))
    else:
        for job_id in arguments:
            kill(folder, job_id, status=271, reason="TERM_OWNER: job killed by owner")


if __name__ == "__main__":
    main(*sys.argv[1:])
