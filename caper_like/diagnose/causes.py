"""The causes that can be named. To add one, add a row, and a test in tests/fast/test_causes.py.

The first row that fits wins, so the particular ones come first. A row fits if the job's verdict is its `verdict`,
or, when no verdict of ours contradicts it, if its signature is found. `{name}` is a group of the signature.
"""

from typing import NamedTuple

from caper_like.jobs.record import Verdict

_MORE_MEMORY = "Give it more memory."
_NEEDS_ENVIRONMENT = (
    "Run it in the workflow's image (--singularity, --docker or --conda), or put the tool on PATH with job-setup."
)


class Cause(NamedTuple):
    name: str
    signature: str
    explanation: str
    advice: str
    verdict: Verdict | None = None
    exit_codes: tuple[int, ...] = ()
    """If any are given, the signature counts only with one of them."""
    raises: str = ""
    """The runtime attribute to raise."""


UNKNOWN = Cause("unknown", "", "", "")

OF_THE_JOB = (
    # The scheduler's or the kernel's doing.
    Cause(
        "out-of-memory",
        r"oom[-_ ]kill|[Ee]xceeded (job )?memory limit|TERM_MEMLIMIT|job killed: p?v?mem |Out ?Of ?Memory(?!Error)",
        "It was killed for using more memory than it asked for.",
        _MORE_MEMORY,
        Verdict.OUT_OF_MEMORY,
        raises="memory",
    ),
    Cause(
        "time-limit",
        r"DUE TO TIME LIMIT|TERM_RUNLIMIT|job killed: walltime",
        "It was killed at its time limit.",
        "Give it more time, on a partition or queue that allows it.",
        Verdict.TIMEOUT,
        raises="time",
    ),
    Cause(
        "preempted",
        r"DUE TO PREEMPTION|TERM_PREEMPT",
        "It was preempted, each time that it ran.",
        "Use a partition that is not preemptible, or raise max-reruns.",
        Verdict.PREEMPTED,
    ),
    Cause(
        "node-failure",
        r"DUE TO NODE FAILURE",
        "Its node failed.",
        "Run it again. If one host keeps failing, tell your administrator, and exclude it in the *-extra-param setting.",
        Verdict.NODE_FAILURE,
    ),
    Cause(
        "cancelled",
        r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+ \*\*\*|TERM_(OWNER|ADMIN)",
        "Its job was cancelled by a user or an administrator.",
        "If that was not you, ask your administrator why. Then run it again.",
        Verdict.CANCELLED,
    ),
    Cause(
        "stopped",
        r"was stopped with `launcher abort --task`",
        "It was stopped with `launcher abort --task`.",
        "Run the workflow again when you want it to finish.",
        Verdict.STOPPED,
    ),
    # A cloud's doing.
    Cause(
        "preempted",
        r"VMPreemption\(|VM (was )?preempt|was preempted|Host EC2 .* terminated",
        "The cloud took its machine back.",
        "Allow more tries with --spot, or use machines that are not preemptible.",
    ),
    Cause(
        "node-failure",
        r"GCP Batch task exited with VM\w+\(",
        "Its machine stopped answering, or was restarted.",
        "Run it again. If this repeats, the task may be exhausting the machine's memory or disk.",
    ),
    Cause(
        "time-limit",
        r"TaskRunsOverMaximumRuntime|Job attempt duration exceeded timeout",
        "The cloud ended it at its time limit.",
        "Split the task, or on Google Batch raise batch-timeout (7 days) in a backend file.",
    ),
    # Submission.
    Cause(
        "wrong-account-or-partition",
        r"Invalid (account|partition name|qos)|unknown queue|Unknown queue|No such queue|parallel environment .* does not exist",
        "The scheduler does not know this account, partition, queue or QOS, or you may not use it.",
        "Correct the setting. `launcher doctor` lists the valid values.",
    ),
    Cause(
        "job-limit",
        r"MaxSubmitJob|jobs are allowed per user|Maximum number of jobs already in queue",
        "You reached the site's limit on queued jobs.",
        "Lower max-concurrent-tasks. launcher waits for room by itself.",
    ),
    Cause(
        "scheduler-busy",
        r"Socket timed out on send/recv|Unable to contact slurm controller",
        "The scheduler was too busy to take the job, or was down.",
        "Run it again. launcher waits for a busy scheduler by itself.",
    ),
    Cause(
        "no-submit-host",
        r"is no submit host|could not connect to trqauthd|(sbatch|qsub|bsub): (command )?not found",
        "Jobs cannot be submitted from the host that the workflow ran on.",
        "Start the workflow on a login node, or use -b local inside one large job.",
    ),
    Cause(
        "submit-syntax",
        r"node\(s\) specification error|MEMLIMI?T value should be|Could not find job ID from stdout|is not a memory value",
        "The submit command does not fit this site's scheduler.",
        "Set pbs-dialect, memory-unit or memory-resource, and test them with `launcher doctor`.",
    ),
    Cause(
        "request-refused",
        r"Requested (node|partition) configuration|Requested time limit is invalid|More processors requested"
        r"|Memory (required by task is not available|specification can not be satisfied)|no suitable queues",
        "The scheduler refused what it asked for.",
        "Lower the request, cap it with max-cpu, max-memory or max-time, or choose a larger partition.",
        Verdict.REFUSED,
    ),
    # Containers.
    Cause(
        "image-unavailable",
        r"Unable to handle docker://|manifest (for \S+ not found|unknown)|pull access denied|\"mksquashfs\": executable"
        r"|could not open image|CannotPullContainerError|EnvironmentLocationNotFound",
        "Its image or environment could not be had.",
        "Check the name and tag. For nodes without network, run `launcher fetch` on the login node first.",
        Verdict.NO_ENVIRONMENT,
    ),
    Cause(
        "image-without-bash",
        r"shell /bin/(ba)?sh doesn't exist in container|(stat|exec:?) \"?/bin/bash\"?: no such file",
        "Its image has no /bin/bash, which Cromwell's scripts need.",
        "Use an image that has bash.",
    ),
    Cause(
        "job-setup",
        r"launcher: job-setup failed",
        "The job-setup line failed on the node.",
        "Try that line in a job of its own.",
    ),
    Cause(
        "not-started",
        r"^FATAL: +container creation failed|Cannot connect to the Docker daemon",
        "Its job began, but its command did not: its container or environment did not start.",
        "Check the runtime on a compute node with `launcher doctor`.",
        Verdict.NOT_STARTED,
    ),
)
"""For our own jobs the record decides among these: a task may print anything."""

OF_THE_TASK = (
    # The machine.
    Cause(
        "disk-full",
        r"No space left on device|Disk quota exceeded|The disk is full|disk quota is used up",
        "A disk or a quota was full.",
        "Free some space, or move local-out-dir to a larger disk.",
    ),
    Cause(
        "java-version",
        r"UnsupportedClassVersionError|class file version \d+",
        "Java is older than the program needs.",
        "Load a newer Java with job-setup, or run it in the workflow's image.",
    ),
    Cause(
        "java-limits",
        r"unable to create (new )?native thread|Could not reserve enough space for|Could not allocate metaspace",
        "Java could not start within the job's limits on virtual memory or processes.",
        "Ask for memory well above the Java heap, and check `ulimit -u` on the nodes.",
        raises="memory",
    ),
    Cause(
        "out-of-memory",
        r"OutOfMemoryError|^MemoryError|std::bad_alloc|Cannot allocate memory|cannot allocate vector of size",
        "It ran out of memory.",
        _MORE_MEMORY,
        raises="memory",
    ),
    Cause(
        "no-network",
        r"Max retries exceeded with url|Tunnel connection failed|Could not resolve host|cURL RC: 7|Network is unreachable"
        r"|Temporary failure in name resolution",
        "It tried to reach the network, and could not.",
        "Download the file beforehand and pass it as an input. `launcher fetch` does that for URLs in the inputs.",
    ),
    Cause(
        "no-gpu",
        r"no CUDA-capable device|No CUDA GPUs are available|CUDA driver version is insufficient|Found no NVIDIA driver",
        "It found no usable GPU.",
        "Give the task a `gpu` or `gpuCount` attribute, and a partition that has GPUs.",
    ),
    Cause(
        "inherited-slurm-variables",
        r"SLURM_MEM_PER_CPU, SLURM_MEM_PER_GPU, and SLURM_MEM_PER_NODE are mutually exclusive",
        "It inherited the Slurm variables of the job that submitted it.",
        "Run it with launcher, which drops them.",
    ),
    # The task's tools and files.
    Cause(
        "shell-syntax",
        r"/(task\.sh|script): line \d+: (syntax error near|syntax error: unexpected end|unexpected EOF)",
        "Its command is not valid bash.",
        "Look for an unclosed quote, loop or here-document, also in its inputs' names. `launcher inspect` shows it.",
    ),
    Cause(
        "tools-missing",
        r"pipeline (dependencies|environment .*) not found|can't find '__main__' module in ''",
        "The pipeline's own tools are not in the environment that it ran in.",
        _NEEDS_ENVIRONMENT,
    ),
    Cause(
        "tools-missing",
        r"(?P<tool>[^\s:]+): (command )?not found",
        "{tool} is not on PATH where it ran.",
        _NEEDS_ENVIRONMENT,
        exit_codes=(127,),
    ),
    Cause(
        "tools-missing",
        r"(ModuleNotFoundError|ImportError): No module named (?P<tool>\S+)",
        "The Python module {tool} is not installed where it ran.",
        _NEEDS_ENVIRONMENT,
    ),
    Cause(
        "input-not-visible",
        r"/call-\S+/inputs/-?\d+/(?P<file>[^\s'\":]+)['\":]* ?(.*No such file)|No such file or directory: '\S+/call-\S+/inputs/",
        "An input file was not there for it: the link leads to a file that is gone, or that its container cannot see.",
        "Check where the link in the call's inputs folder leads. launcher binds those folders by itself.",
    ),
    Cause(
        "crash",
        r"Segmentation fault|Illegal instruction",
        "A program crashed.",
        "Try it by hand with `launcher replay`. An illegal instruction means that the node's CPU is older than the program needs.",
        exit_codes=(132, 139),
    ),
    # What Cromwell says.
    Cause(
        "glob-empty",
        r"Bad array access.*glob|glob\(.*Array size 0|Failed to find index Success\(WomInteger\(0\)\)",
        "It ended well, but a glob in its outputs matched no file.",
        "Check that the command writes such a file. If it does, the file system refuses hard links: use --soft-glob-output.",
    ),
    Cause(
        "output-missing",
        r"Could not process output, file not found: (?P<file>\S+)",
        "It ended well, but did not write its output {file}.",
        "Make the command write that file, or declare the output optional (File?).",
    ),
    Cause(
        "output-unreadable",
        r"Failed to read_(?P<kind>\w+)\(",
        "What read_{kind} was to read is missing, empty or malformed.",
        "Check what the command writes. If the file is fine now, it was late on a shared disk: raise shared-fs-wait.",
    ),
    Cause(
        "stderr-not-empty",
        r"'failOnStderr' runtime attribute was true",
        "It wrote to stderr, and its runtime section says failOnStderr.",
        "Silence the message, or remove failOnStderr.",
    ),
    Cause(
        "runtime-attribute-missing",
        r"Task (?P<task>\S+) has an invalid runtime attribute (?P<attribute>\w+) = !! NOT FOUND !!",
        "Task {task} sets no {attribute}, and the backend demands one.",
        "Run it with launcher, whose backends have a default, or add {attribute} to default_runtime_attributes (-o).",
    ),
    Cause(
        "runtime-attribute-invalid",
        r"invalid runtime attribute|Expecting \w+ runtime attribute|Unable to find task submit_docker",
        "Cromwell does not accept a value in a runtime section.",
        'Write memory like "4 GB" (the unit in capitals), and cpu as a whole number.',
    ),
    Cause(
        "backend-template",
        r"Error parsing generated wdl|ConfigException",
        "The backend's configuration does not parse.",
        "Correct the backend file.",
    ),
    Cause(
        "input-file-missing",
        r"Could not localize (?P<file>\S+)|Cannot hash file \S+ because it can't be found",
        "An input file does not exist, or cannot be read.",
        "Check the path. `launcher validate` finds these before a run.",
    ),
    Cause(
        "invalid-inputs",
        r"Unexpected input provided|No coercion defined|Required workflow input '\S+' not specified",
        "The inputs do not fit the workflow.",
        "`launcher validate WDL -i INPUTS` lists every mistake with its line.",
    ),
    Cause(
        "wdl-version",
        r"Finished parsing without consuming all tokens|Unrecognized token on line",
        "Cromwell cannot parse the WDL, often because it does not know its version.",
        "`launcher validate WDL` names the line, or the Cromwell that can run it.",
    ),
    Cause(
        "import-missing",
        r"Failed to (resolve '|import ')|is not an allowed import path",
        "An import was not found.",
        "Run it with launcher, which bundles imports by itself.",
    ),
    Cause(
        "invalid-wdl",
        r"Failed to process (workflow|task) definition",
        "Cromwell refuses the WDL.",
        "Correct it, and check it with: launcher validate --strict WDL",
    ),
    Cause(
        "database",
        r"Connection is not available, request timed out|Could not acquire change log lock|data commit failed",
        "Cromwell's database is locked by another process, or damaged.",
        "Stop the other process, or run it with launcher, which gives each run a database of its own.",
    ),
    Cause(
        "metadata-too-large",
        r"row count of \d+ exceeds configured limit",
        "The workflow's metadata is over Cromwell's row limit.",
        "Run it with launcher, which has no such limit.",
    ),
    Cause(
        "cloud-set-up",
        r"Scopes not configured for service account|API has not been used in project|-rc\.txt|PERMISSION_DENIED"
        r"|is not authorized to perform|Application Default Credentials are not available|Unable to load credentials",
        "The cloud did not run the job to its end.",
        "Check the credentials, that the Batch API is enabled, and the job's own log at the provider.",
    ),
    Cause(
        "expression",
        r"Failed to evaluate|select_first was called with \d+ empty",
        "An expression in the WDL could not be evaluated.",
        "The message names it. An input that it needs is often missing or empty.",
    ),
    # Signs that fit several causes, and so claim none.
    Cause(
        "killed",
        r"Return file not found after|The compute backend terminated the job|\d+ Killed\b|^Killed$",
        "It was killed from outside, and nothing recorded says why.",
        "A cancel, a time limit and a lack of memory all look like this. Look in the scheduler's accounts or `dmesg`.",
        Verdict.KILLED,
    ),
)

CAUSES = OF_THE_JOB + OF_THE_TASK
