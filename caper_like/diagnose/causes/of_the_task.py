"""What goes wrong inside a job, as its logs tell it."""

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
        "windows-line-ends",
        r"\$'[^']*\\r': (command not found|No such file)|\^M: bad interpreter|env: .\w+\\r.: No such file",
        "A script or a list that it uses has Windows line ends.",
        "Convert that file with dos2unix.",
    ),
    Cause(
        "tools-missing",
        r"pipeline (dependencies|environment .*) not found|can't find '__main__' module in ''",
        "The pipeline's own tools are not in the environment that it ran in.",
        _NEEDS_ENVIRONMENT,
    ),
    Cause(
        "tools-missing",
        r"(?<![^\s:])(?P<tool>[^\s:]+): (command )?not found",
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
        "tools-missing",
        r"error while loading shared libraries: (?P<tool>[^\s:]+)|version `(?P<version>GLIBC\w*_[\d.]+)' not found",
        "A program needs the library {tool}{version}, which is not installed where it ran.",
        "Run it in the workflow's image (--singularity, --docker or --conda), or load the library with job-setup.",
    ),
    Cause(
        "not-executable",
        r"(?<![^\s:])(?P<tool>[^\s:]+): (Permission denied|cannot execute binary file)",
        "{tool} cannot be run as a program.",
        "Start a script through its interpreter, as in `bash FILE`, or make it executable with chmod +x. "
        "A compiled program must be built for the node's processor.",
        exit_codes=(126,),
    ),
    Cause(
        "too-many-arguments",
        r"Argument list too long",
        "Its command gives one program more arguments than the system allows.",
        "Pass a long list in a file, with write_lines, in place of `sep`.",
    ),
    Cause(
        "too-many-open-files",
        r"Too many open files",
        "It opened more files at once than the system allows.",
        "Raise the limit with job-setup = ulimit -n $(ulimit -Hn), or give it fewer files at a time.",
    ),
    Cause(
        "input-is-a-link",
        r"^(gzip|pigz|bzip2|bunzip2|xz|unxz): .*/inputs/.*"
        r"(Too many levels of symbolic links|has \d+ other link|not a (normal file|directory or a regular file)|symbolic link)",
        "It tried to compress or unpack an input in place. Inputs are links, and such programs will not replace a link.",
        "Write the result into the task's own folder, as in: gunzip -c FILE > NAME",
    ),
    Cause(
        "read-only",
        r"Read-only file system",
        "It tried to write where it may only read, such as among its original inputs or in its image.",
        "Have the command write in its own folder, on a copy of the file.",
    ),
    Cause(
        "input-truncated",
        r"^(gzip|zcat|pigz): .*unexpected end of file|Compressed file ended before the end-of-stream|truncated file$",
        "A compressed file that it read ends too early.",
        "Test the file with `gzip -t` or `samtools quickcheck`, and copy or download it again.",
    ),
    Cause(
        "input-not-visible",
        r"/inputs/-?\d+/.*No such file|No such file or directory: '\S+/inputs/-?\d+/",
        "It did not find a file in its inputs folder.",
        "Look in that folder. The name may not be one of its inputs, or the link may lead where its container cannot see.",
    ),
    Cause(
        "crash",
        r"Segmentation fault|Illegal instruction",
        "A program crashed.",
        "Try it by hand with `launcher replay`. An illegal instruction means that the node's CPU is older than the program needs.",
        exit_codes=(132, 139),
    ),
    Cause(
        "closed-pipe",
        "",
        "A program in its command wrote to a pipe whose reader had ended, as `head` and `grep -q` do early.",
        "With `set -o pipefail` that fails the task. Let the reader take everything, as `awk 'NR <= 10'` does, "
        "or put `set +o pipefail` before that line.",
        exit_codes=(141,),
    ),
)

# Signs that fit several causes, and so count only when nothing else does.
VAGUE = (
    Cause(
        "cloud-set-up",
        r"Scopes not configured for service account|API has not been used in project|-rc\.txt|PERMISSION_DENIED"
        r"|is not authorized to perform|Application Default Credentials are not available|Unable to load credentials"
        r"|stopped before the command finished\. GCP Batch task exited with Success",
        "The cloud did not run the job to its end.",
        "Check the credentials, that the Batch API is enabled, and the job's own log at the provider.",
    ),
    Cause(
        "killed",
        r"Return file not found after|The compute backend terminated the job|\d+ Killed\b|^Killed$",
        "It was killed from outside, and nothing recorded says why.",
        "A cancel, a time limit and a lack of memory all look like this. Look in the scheduler's accounts or `dmesg`.",
        Verdict.KILLED,
    ),
)
