"""What goes wrong inside a job, or in its workflow."""

from caper_like.diagnose.causes.cause import MORE_MEMORY, Cause
from caper_like.jobs.record import Verdict

_NEEDS_ENVIRONMENT = (
    "Run it in the workflow's image (--singularity, --docker or --conda), or put the tool on PATH with job-setup."
)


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
        MORE_MEMORY,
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
    # What the engine says.
    Cause(
        "glob-empty",
        r"Bad array access.*glob|glob\(.*Array size 0|Failed to find index Success\(WomInteger\(0\)\)"
        r"|no item 0 in an array of 0 items\. The expression is glob\(",
        "It ended well, but a glob in its outputs matched no file.",
        "Check that the command writes such a file. If it does, the file system refuses hard links: use --soft-glob-output.",
    ),
    Cause(
        "output-missing",
        r"(Could not process output, file not found:|the command did not write) (?P<file>\S+?)\.?(\s|$)",
        "It ended well, but did not write its output {file}.",
        "Make the command write that file, or declare the output optional (File?).",
    ),
    Cause(
        "output-unreadable",
        r"(Failed to |The expression is )read_(?P<kind>\w+)\(",
        "What read_{kind} was to read is missing, empty or malformed.",
        "Check what the command writes. If the file is fine now, it was late on a shared disk: raise shared-fs-wait.",
    ),
    Cause(
        "stderr-not-empty",
        r"'failOnStderr' runtime attribute was true|and the task sets failOnStderr",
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
        r"invalid runtime attribute|Expecting \w+ runtime attribute|Unable to find task submit_docker"
        r"|the runtime attribute \w+ is .*, but must be",
        "The engine does not accept a value in a runtime section.",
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
        r"Could not localize (?P<file>\S+)|Cannot hash file \S+ because it can't be found"
        r"|Failed to evaluate the input .* does not exist\.$",
        "An input file does not exist, or cannot be read.",
        "Check the path. `launcher validate` finds these before a run.",
    ),
    Cause(
        "invalid-inputs",
        r"Unexpected input provided|No coercion defined|Required workflow input '\S+' not specified"
        r"|this input is required, and was not given",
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
