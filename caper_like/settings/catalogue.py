"""Every setting. A key is its attribute's name with hyphens; the flag and the variable follow from it."""

import functools
import os
from pathlib import Path
from typing import Any

from caper_like.base.quantities import parse_megabytes
from caper_like.settings.declaration import Setting, Values, optional, switch
from caper_like.settings.overrides import override_list
from caper_like.settings.parsers import (
    Choice,
    amount,
    arguments,
    boolean,
    comma_list,
    lenient_path,
    minutes,
    multiplier,
    node_folder,
    path,
    path_or_url,
    port_number,
    program,
    seconds,
    web_address,
    whole_number,
    word_list,
)

CLUSTERS = ("slurm", "sge", "pbs", "lsf")
DISPATCHED = ("local", *CLUSTERS)
"""The backends whose jobs we run on either engine. They share a disk with this machine."""
CLOUDS = ("gcp", "aws")
KUBERNETES = "kubernetes"
SERVICES = (KUBERNETES, *CLOUDS)
"""The backends whose files are in a bucket."""
BACKENDS = (*DISPATCHED, *SERVICES)
HIDDEN_FOLDER = ".launcher"
UNFINISHED_RUNS = "unfinished"

# Groups, in the order of the reference page. A command takes the flags of the groups that it uses.
FOLDERS = "Folders"
INPUTS = "Inputs"
RUNNING = "Running"
ENVIRONMENTS = "Containers and environments"
CLUSTER = "Any cluster"
SCHEDULERS = "Slurm, SGE, PBS and LSF"
CLOUD = "Kubernetes, Google Batch and AWS Batch"
ENGINE = "Engine"
DATABASE = "Call cache and database"
NOTIFICATIONS = "Notifications"
CLIENT = "Finding a server"
SERVER = "Server"
LEADERS = "Leader jobs"
RUN_GROUPS = (FOLDERS, INPUTS, RUNNING, ENVIRONMENTS, CLUSTER, SCHEDULERS, CLOUD, ENGINE, DATABASE, NOTIFICATIONS)
PRICES = "Prices"
GROUPS = (*RUN_GROUPS, CLIENT, SERVER, LEADERS, PRICES)


def home() -> Path:
    return _as_a_path(os.path.abspath(os.path.expanduser(os.environ.get("LAUNCHER_HOME") or "~/.launcher")))


_as_a_path = functools.lru_cache(maxsize=1)(Path)


def _backend(text: str) -> str:
    """Any other name may be a provider of the user's backend file, so it is judged at launch."""
    return text.lower() if text.lower() in BACKENDS else text


def _extra(command: str, backend: str) -> Setting[list[str]]:
    return Setting(arguments, "", f"Extra arguments to add to every {command}.", group=SCHEDULERS, init=(backend,))


def _resources(command: str) -> Setting[str | None]:
    text = (
        f"Your own arguments to {command} for a task's cores, memory and time, instead of launcher's. "
        "Write ${cpu} or ${memory_mb} where the task's value belongs."
    )
    return optional(str, text, group=SCHEDULERS)


def _leader(command: str) -> Setting[list[str]]:
    text = (
        f"The arguments to {command} that request the leader job's memory and time. "
        "Default: 4 GB and 48 hours, or less time if the cluster refuses that."
    )
    return Setting(arguments, "", text, group=LEADERS)


def _image(help: str) -> Setting[str | None]:
    return optional(str, help, group=ENVIRONMENTS, bare="true")


def _of_cloud(help: str, *old_names: str, init: str = "") -> Setting[str | None]:
    return optional(str, help, group=CLOUD, old_names=old_names, init=(init,))


def _duplication(cloud: str) -> Setting[str]:
    text = (
        f"What a reused task on {cloud} does with the earlier run's outputs. reference points to them, "
        "so they must not be deleted. copy makes copies, which take more storage."
    )
    return Setting(Choice("reference", "copy"), "reference", text, group=CLOUD)


class Settings(Values):
    local_out_dir = Setting(
        path, ".", "The folder where runs put their outputs.", group=FOLDERS, old_names=("out-dir",), init=DISPATCHED
    )
    local_loc_dir = optional(
        path,
        "The folder where downloaded input files are kept. Default: .launcher/cache in the output folder.",
        group=FOLDERS,
        old_names=("tmp-dir",),
        init=DISPATCHED,
    )
    image_dir = optional(
        path,
        "The folder where Apptainer (Singularity) images are kept. Default: images in local-loc-dir.",
        group=FOLDERS,
    )

    ignore_womtool = switch(
        "Do not check the inputs and the commands before the run. On Cromwell, do not check the WDL either.",
        group=INPUTS,
    )
    strict = switch(
        "Also check the WDL with Womtool, Cromwell's own checker. This needs Java and takes a few seconds. On "
        "the embedded engine, as for WDL 1.1 and 1.2, ask miniwdl instead.",
        group=INPUTS,
    )
    no_deepcopy = switch(
        "Do not download or upload input files. The workflow gets their URLs as you wrote them.", group=INPUTS
    )
    localize_strings = switch(
        "Also download a URL that is given for a String input. Without this, only File inputs are downloaded.",
        group=INPUTS,
    )
    offline = switch(
        "Use only the pipelines, files and images that are already downloaded. If any are missing, list them and stop.",
        group=INPUTS,
    )
    max_concurrent_downloads = Setting(
        whole_number(1), "6", "How many files are downloaded at the same time.", group=INPUTS
    )
    download_timeout = Setting(
        seconds, "30s", "Try a download again when the server has sent nothing for this long.", group=INPUTS
    )
    dockstore_url = Setting(
        str,
        "https://dockstore.org/api/ga4gh/trs/v2",
        "Dockstore's TRS API. It is asked about a workflow's name that the repository's .dockstore.yml does not have.",
        group=INPUTS,
    )
    gcs_billing_project = optional(
        str, "Your Google Cloud project that pays for downloads from requester-pays gs:// buckets.", group=INPUTS
    )
    s3_requester_pays = switch(
        "Let your AWS account pay for downloads from requester-pays s3:// buckets.", group=INPUTS
    )

    profile = optional(
        str,
        "Use the settings under [profile NAME] in the configuration file, on top of the rest of that file.",
        group=RUNNING,
    )
    backend = Setting(
        _backend,
        "local",
        f"Where tasks run: on this machine (local), a cluster ({', '.join(CLUSTERS)}), "
        f"Kubernetes ({KUBERNETES}) or a cloud ({', '.join(CLOUDS)}).",
        group=RUNNING,
        short="-b",
        init=BACKENDS,
    )
    backend_file = optional(
        path, "A Cromwell configuration file of your own. What it sets replaces what launcher would set.", group=RUNNING
    )
    max_concurrent_tasks = Setting(
        whole_number(1), "1000", "How many tasks may be queued or running at the same time.", group=RUNNING
    )
    file_error_wait = Setting(
        seconds,
        "2m",
        "How long a run keeps trying when the disk with its files fails. After that launcher stops, and the jobs go "
        "on. Continue with: launcher resume",
        group=RUNNING,
    )
    on_hangup = Setting(
        Choice("continue", "abort"),
        "continue",
        "What `launcher run` does when you close its terminal: continue in the background, or abort the run.",
        group=RUNNING,
    )
    max_retries = Setting(
        whole_number(0),
        "1",
        "How many times a failed task is tried again. A task's own maxRetries comes first.",
        group=RUNNING,
    )
    override = Setting(
        override_list,
        "",
        "Change what a task asks for without editing the WDL, as in align.memory=32G. You can give several. If two "
        "set the same thing, the last one counts.",
        group=RUNNING,
    )
    scratch = optional(
        node_folder,
        "A folder on each compute node's own disk, such as $TMPDIR. Tasks work there, and their files are moved to "
        "the output folder afterwards.",
        group=RUNNING,
        init=CLUSTERS,
    )
    max_cpu = optional(
        whole_number(1), "The most cores that a task gets. A task that asks for more gets this many.", group=RUNNING
    )
    max_memory = optional(
        parse_megabytes,
        "The most memory that a task gets, such as 64G. A task that asks for more gets this much.",
        group=RUNNING,
    )
    max_time = optional(
        minutes,
        "The longest time that a task gets, such as 48h. A task that asks for more gets this long.",
        group=RUNNING,
    )
    memory_retry_multiplier = Setting(
        multiplier,
        "1.5",
        "When a task runs out of memory, its next try asks for this many times as much.",
        group=RUNNING,
    )
    memory_retry_error_keys = Setting(
        comma_list,
        "OutOfMemory,Killed,MemoryError,bad_alloc,Cannot allocate memory",
        "If a failed task's error output (stderr) has one of these words, it counts as having run out of memory.",
        group=RUNNING,
    )
    time_retry_multiplier = Setting(
        multiplier, "2", "When a task runs out of time, its next try asks for this many times as long.", group=RUNNING
    )
    max_reruns = Setting(
        whole_number(0),
        "3",
        "How many times a task is started again when the failure was not its fault: its job was preempted, its node "
        "failed, or the disk was full. These do not use up max-retries.",
        group=RUNNING,
    )
    job_setup = optional(
        str, "A shell command to run before every task, such as: module load apptainer", group=RUNNING, init=CLUSTERS
    )
    delete_intermediates = switch(
        "Delete each task's files as soon as no output and no later task needs them. Logs stay, and finished tasks are "
        "still reused. This needs the embedded engine.",
        group=RUNNING,
    )
    try_every_sample = switch(
        "Run all the samples of a sheet, even if the first five fail in one task for one cause.",
        group=RUNNING,
    )
    soft_glob_output = switch(
        "Collect the files that glob() matches with symbolic links, not hard links. launcher does this by itself on a "
        "disk that has no hard links.",
        group=RUNNING,
    )

    environment = Setting(
        Choice("auto", "docker", "podman", "singularity", "conda", "host", apptainer="singularity"),
        "auto",
        "The kind of container or environment that tasks run in. auto picks one that is installed and can run the "
        "task's image. host runs tasks directly, with no container.",
        group=ENVIRONMENTS,
        init=DISPATCHED,
    )
    docker = _image("Run tasks in Docker. You can add an image, for the tasks that name none of their own.")
    singularity = _image(
        "Run tasks in Apptainer or Singularity. You can add an image, for the tasks that name none of their own."
    )
    conda = _image(
        "Run tasks in Conda. You can add an environment's name or folder, for the tasks that name none of their own."
    )

    array_size = optional(
        whole_number(0),
        "The most tasks to submit together as one job array. 0 submits each task by itself. Default: 1000, or your "
        "cluster's limit if that is lower.",
        group=CLUSTER,
    )
    memory_per_cpu = optional(
        boolean,
        "Set this if your cluster counts memory per core. A task's memory is then divided by its cores. Default: true "
        "on SGE, false elsewhere.",
        group=CLUSTER,
    )
    memory_unit = optional(
        Choice("kb", "mb", "gb"),
        "Set this if your cluster refuses a unit, as in 4096M. Memory is then requested as a plain number in this "
        "unit.",
        group=CLUSTER,
    )
    memory_resource = optional(
        comma_list,
        "What your cluster calls memory in a job request. Separate several names with commas, or write none to "
        "request no memory. Default: h_vmem on SGE, mem on PBS and LSF.",
        group=CLUSTER,
    )
    time_resource = optional(
        str,
        "What your cluster calls the time limit in a job request. Default: h_rt on SGE, walltime on PBS.",
        group=CLUSTER,
    )
    gpu_resource = optional(
        str,
        "What your cluster calls GPUs in a job request. Default: gpu on Slurm and SGE, gpus on Torque, ngpus on PBS "
        "Pro.",
        group=CLUSTER,
    )
    scheduler_poll_interval = Setting(
        seconds, "15s", "How often launcher asks the scheduler about its jobs.", group=CLUSTER
    )
    scheduler_timeout = Setting(
        seconds, "60s", "How long launcher waits for a scheduler's command, such as sbatch, to answer.", group=CLUSTER
    )
    shared_fs_wait = Setting(
        seconds,
        "1s",
        "How long to wait after a job ends before its files are used. Raise it if new files take a while to appear on "
        "your shared disk.",
        group=CLUSTER,
    )

    slurm_partition = optional(
        str, "The Slurm partition that jobs go to. List them with: sinfo -s", group=SCHEDULERS, init=("slurm",)
    )
    slurm_account = optional(
        str,
        "The Slurm account that jobs are charged to, if your cluster asks for one.",
        group=SCHEDULERS,
        init=("slurm",),
    )
    slurm_qos = optional(
        str,
        "The Slurm quality of service (QOS) for jobs, if your cluster asks for one.",
        group=SCHEDULERS,
        init=("slurm",),
    )
    slurm_extra_param = _extra("sbatch", "slurm")
    slurm_resource_param = _resources("sbatch")
    sge_pe = optional(
        str,
        "The SGE parallel environment for tasks that use several cores. List them with: qconf -spl",
        group=SCHEDULERS,
        init=("sge",),
    )
    sge_queue = optional(
        str, "The SGE queue that jobs go to. List them with: qconf -sql", group=SCHEDULERS, init=("sge",)
    )
    sge_extra_param = _extra("qsub on SGE", "sge")
    sge_resource_param = _resources("qsub on SGE")
    pbs_queue = optional(
        str, "The PBS queue that jobs go to. List them with: qstat -Q", group=SCHEDULERS, init=("pbs",)
    )
    pbs_dialect = Setting(
        Choice("auto", "torque", "pro", openpbs="pro"),
        "auto",
        "Which kind of PBS your cluster has: torque (requests look like nodes=1:ppn=4), or pro for PBS Pro and "
        "OpenPBS (select=1:ncpus=4). auto finds out.",
        group=SCHEDULERS,
        init=("pbs",),
    )
    pbs_extra_param = _extra("qsub on PBS", "pbs")
    pbs_resource_param = _resources("qsub on PBS")
    lsf_queue = optional(str, "The LSF queue that jobs go to. List them with: bqueues", group=SCHEDULERS, init=("lsf",))
    lsf_reserve_per_cpu = optional(
        boolean,
        "Set this if your LSF counts reserved memory (rusage[mem]) per core. Default: memory-per-cpu if that is set, "
        "else what bparams reports.",
        group=SCHEDULERS,
    )
    lsf_limit_per_cpu = optional(
        boolean,
        "Set this if your LSF counts the memory limit (bsub -M) per core. Default: the same as memory-per-cpu.",
        group=SCHEDULERS,
    )
    lsf_extra_param = _extra("bsub", "lsf")
    lsf_resource_param = _resources("bsub")

    kubernetes_out_dir = _of_cloud(
        "The bucket folder for the files of tasks on Kubernetes, written as s3://BUCKET/FOLDER or gs://BUCKET/FOLDER.",
        init=KUBERNETES,
    )
    kubernetes_namespace = _of_cloud(
        "The Kubernetes namespace that jobs run in. Default: that of your kubeconfig's current context.",
        init=KUBERNETES,
    )
    kubernetes_context = _of_cloud("The context of your kubeconfig to use. Default: its current one.")
    kubernetes_secret = _of_cloud(
        "The name of a Kubernetes Secret with the keys to the bucket. Only the containers that copy files get them.",
        init=KUBERNETES,
    )
    kubernetes_service_account = _of_cloud(
        "The Kubernetes service account that jobs run as. Default: the namespace's own.", init=KUBERNETES
    )
    kubernetes_start_wait = Setting(
        seconds,
        "15m",
        "How long a job on Kubernetes may wait for a large enough node to appear, or for an image that cannot be "
        "pulled. After that its task fails.",
        group=CLOUD,
    )
    copier_image = Setting(
        str,
        "rclone/rclone:1.73.3",
        "The image with rclone, which copies each task's files from and to the bucket on the embedded engine. Set it "
        "to a copy in your own registry if jobs cannot reach Docker Hub. AWS Batch needs a copy without an entry point.",
        group=CLOUD,
        init=(KUBERNETES, "aws"),
    )
    ask_registries = Setting(
        comma_list,
        "*",
        "The registries that the embedded engine asks which image a tag means, on Kubernetes or a cloud. Separate "
        "patterns with commas, or write none. Any other image counts by its name, and jobs get it by that name.",
        group=CLOUD,
    )
    spot = optional(
        whole_number(0),
        "Try each task this many times on a Spot machine, which is cheaper but can be taken away. On AWS the job "
        "queue chooses the machines, so this only adds retries.",
        group=CLOUD,
    )
    gcp_prj = _of_cloud("The ID of the Google Cloud project that runs the jobs and pays for them.", init="gcp")
    gcp_out_dir = _of_cloud(
        "The bucket folder for outputs, written as gs://BUCKET/FOLDER.", "out-gcs-bucket", init="gcp"
    )
    gcp_loc_dir = _of_cloud(
        "The gs:// folder that input files are uploaded to. Default: .launcher/cache in gcp-out-dir.", "tmp-gcs-bucket"
    )
    gcp_region = Setting(str, "us-central1", "The Google Cloud region that jobs run in.", group=CLOUD, init=("gcp",))
    gcp_zones = optional(
        word_list,
        "The zones that a task runs in, unless it names its own. Default: zones b and c of the region.",
        group=CLOUD,
    )
    gcp_service_account_key_json = optional(
        lenient_path,
        "The JSON key file of a service account to sign in with. Default: your login from `gcloud auth "
        "application-default login`.",
        group=CLOUD,
        init=("gcp",),
    )
    gcp_compute_service_account = _of_cloud(
        "The service account that jobs run as. Default: the project's default Compute Engine account."
    )
    gcp_monitoring_script = _of_cloud(
        "A script (path or URL) that runs beside each task to measure it, or none for no script. Default: launcher's "
        "own, which `launcher usage` needs."
    )
    gcp_helper_image = Setting(
        str,
        "google/cloud-sdk:461.0.0-alpine",
        "The image that Cromwell's jobs on Google Batch use to copy their files. It must have gsutil, and Python at "
        "/usr/bin/python3.",
        group=CLOUD,
    )
    gcp_call_caching_dup_strat = _duplication("Google Batch")
    aws_batch_arn = _of_cloud(
        "The ARN of the AWS Batch queue that jobs go to. List them with: aws batch describe-job-queues", init="aws"
    )
    aws_out_dir = _of_cloud(
        "The bucket folder for outputs, written as s3://BUCKET/FOLDER.", "out-s3-bucket", init="aws"
    )
    aws_loc_dir = _of_cloud(
        "The s3:// folder that input files are uploaded to. Default: .launcher/cache in aws-out-dir.", "tmp-s3-bucket"
    )
    aws_region = _of_cloud("The AWS region. You can leave it out, because launcher uses the job queue's region.")
    aws_call_caching_dup_strat = _duplication("AWS Batch")

    engine = Setting(
        Choice("auto", "embedded", "cromwell"),
        "auto",
        "The engine that runs the workflow. With auto, launcher chooses and says why: usually embedded on this "
        "machine, a cluster and Kubernetes, and Cromwell on a server or, up to WDL 1.0, on a cloud.",
        group=ENGINE,
    )
    engine_dir = optional(
        path,
        "The folder where Cromwell and Java (1 GB) are installed. Default: ~/.launcher/engine, or engine in "
        "LAUNCHER_HOME.",
        group=ENGINE,
    )
    cromwell_version = Setting(
        whole_number(79),
        "89",
        "The release of Cromwell to install. conda-forge has none after 89. For a newer one, set cromwell.",
        group=ENGINE,
    )
    conda_channel = Setting(
        str,
        "conda-forge",
        "The Conda channel that Cromwell and Java are installed from, or the URL of a mirror of it.",
        group=ENGINE,
    )
    cromwell = optional(
        path_or_url,
        "A Cromwell jar (path or URL) to use instead of launcher's. It must be release 79 or later. Releases after 89 "
        "are untested.",
        group=ENGINE,
    )
    womtool = optional(
        path_or_url,
        "A jar (path or URL) of Womtool, Cromwell's WDL checker, to use instead of launcher's. It must be release 79 "
        "or later.",
        group=ENGINE,
    )
    java = optional(
        program, "The java program to run Cromwell with, instead of the one that launcher installs.", group=ENGINE
    )
    java_heap_run = Setting(
        parse_megabytes,
        "4G",
        "The most memory that Cromwell itself may use for a run. Raise it if Cromwell runs out of heap. Tasks are not "
        "affected.",
        group=ENGINE,
    )
    java_heap_womtool = Setting(
        parse_megabytes, "1G", "The most memory that Womtool may use to check a WDL.", group=ENGINE
    )
    stock_timers = switch(
        "Keep Cromwell's built-in pauses between steps, which launcher otherwise shortens. Each task then takes a few "
        "seconds longer.",
        group=ENGINE,
    )
    cromwell_stdout = optional(
        path, "The file to write Cromwell's log to. Default: a file in the run's folder.", group=ENGINE
    )

    disable_call_caching = switch(
        "Run every task, even one that has finished before. Later runs will not reuse this run's tasks either.",
        group=DATABASE,
    )
    local_hash_strat = Setting(
        Choice("file", "path", "path+modtime", "xxh64", "fingerprint", md5="file"),
        "path+modtime",
        "How launcher tells that an input file has changed, so that its tasks must run again. path+modtime compares "
        "its path and the time of its last change. file and xxh64 compare its content, which means reading all of it.",
        group=DATABASE,
    )
    db = Setting(
        Choice("file", "in-memory", "postgresql", "mysql", mariadb="mysql", postgres="postgresql"),
        "file",
        "Where finished tasks are remembered, so that later runs can reuse them. in-memory forgets them when the run "
        "ends. postgresql and mysql need Cromwell.",
        group=DATABASE,
    )
    file_db = optional(
        path,
        "Keep finished tasks and their output files in the folder PATH.calls. Projects and users with the same PATH "
        "reuse each other's tasks.",
        group=DATABASE,
        short="-d",
    )
    db_timeout = Setting(
        whole_number(250), "30000", "How long Cromwell waits for its database, in milliseconds.", group=DATABASE
    )
    mysql_db_ip = Setting(str, "localhost", "The host name or address of the MySQL or MariaDB server.", group=DATABASE)
    mysql_db_port = Setting(port_number, "3306", "The port of the MySQL server.", group=DATABASE)
    mysql_db_user = Setting(str, "cromwell", "The user name for the MySQL server.", group=DATABASE)
    mysql_db_password = Setting(str, "cromwell", "That MySQL user's password.", group=DATABASE, secret=True)
    mysql_db_name = Setting(str, "cromwell", "The name of the database on the MySQL server.", group=DATABASE)
    postgresql_db_ip = Setting(str, "localhost", "The host name or address of the PostgreSQL server.", group=DATABASE)
    postgresql_db_port = Setting(port_number, "5432", "The port of the PostgreSQL server.", group=DATABASE)
    postgresql_db_user = Setting(str, "cromwell", "The user name for the PostgreSQL server.", group=DATABASE)
    postgresql_db_password = Setting(str, "cromwell", "That PostgreSQL user's password.", group=DATABASE, secret=True)
    postgresql_db_name = Setting(str, "cromwell", "The name of the database on the PostgreSQL server.", group=DATABASE)

    notify_email = optional(
        comma_list,
        "Send an email to these addresses when a run, or a whole batch of samples, ends. Separate them with commas. "
        "This machine must have sendmail.",
        group=NOTIFICATIONS,
    )
    notify_url = optional(
        web_address,
        "When a run or a whole batch ends, send a summary of it to this URL, as JSON in a POST request.",
        group=NOTIFICATIONS,
        secret=True,
    )
    on_finish = optional(
        str,
        "A shell command to run when a run ends, also for each sample of a batch. It gets a JSON summary of the run on its standard input.",
        group=NOTIFICATIONS,
    )

    hostname = optional(
        str,
        "The machine that the server runs on. For `launcher server`, the address to listen on. Default: this machine "
        "only.",
        group=CLIENT,
        old_names=("ip",),
    )
    port = Setting(
        port_number, "8000", "The port of the server. For `launcher server`, 0 picks a free one.", group=CLIENT
    )
    no_server_heartbeat = switch(
        "Do not use the heartbeat file, in which a server leaves its address for other commands to find.", group=CLIENT
    )
    server_heartbeat_file = optional(
        path,
        "The file in which a server leaves its address. Default: ~/.launcher/server_heartbeat, or server_heartbeat in "
        "LAUNCHER_HOME.",
        group=CLIENT,
    )
    server_heartbeat_timeout = Setting(
        whole_number(1),
        "120000",
        "A server counts as stopped when its heartbeat file has not been updated for this many milliseconds.",
        group=CLIENT,
    )

    no_auth = switch(
        "Let the server accept requests without its token. Anyone who can reach its port can then run commands as you.",
        group=SERVER,
    )
    abort_on_exit = switch(
        "When the server stops, abort its runs. Without this, their jobs keep running.", group=SERVER
    )
    exit_when_idle = optional(
        seconds, "Stop the server when it has had nothing to run for this long, such as 30m.", group=SERVER
    )
    max_concurrent_workflows = Setting(
        whole_number(1), "40", "How many workflows may run at the same time. The others wait.", group=SERVER
    )
    java_heap_server = Setting(
        parse_megabytes,
        "10G",
        "The most memory that a server's Cromwell may use. Tasks are not affected.",
        group=SERVER,
    )

    leader_job_name = optional(
        str,
        "The name of the leader job, the cluster job that runs launcher itself. Default: the run's label, else the "
        "workflow's name.",
        group=LEADERS,
    )
    leader_scheduler = optional(
        Choice(*CLUSTERS),
        "The scheduler to submit the leader job to. With backend=local, all tasks then run inside that one job. "
        "Default: the backend.",
        group=LEADERS,
    )
    max_handovers = Setting(
        whole_number(0),
        "20",
        "A leader job that nears its time limit passes the run to a new one. This is how many times that may happen.",
        group=LEADERS,
    )
    slurm_leader_job_resource_param = _leader("sbatch")
    sge_leader_job_resource_param = _leader("qsub on SGE")
    pbs_leader_job_resource_param = _leader("qsub on PBS")
    lsf_leader_job_resource_param = _leader("bsub")

    price_per_cpu_hour = optional(
        amount,
        "What one core costs for an hour, in any currency. `launcher usage` prices what tasks asked for, not what "
        "they used.",
        group=PRICES,
    )
    price_per_gb_hour = optional(amount, "What one GB of requested memory costs for an hour.", group=PRICES)
    price_per_gpu_hour = optional(amount, "What one GPU costs for an hour.", group=PRICES)

    @functools.cached_property
    def own_dir(self) -> Path:
        """The one hidden folder that holds our files, beside the outputs."""
        return self.local_out_dir / HIDDEN_FOLDER

    @functools.cached_property
    def calls_dir(self) -> Path:
        """Where finished tasks are remembered."""
        return Path(f"{self.file_db}.calls") if self.file_db else self.own_dir / "calls"

    @property
    def may_use_scratch(self) -> bool:
        return bool(self.scratch) or any(each.key == "scratch" for each in self.override)

    @functools.cached_property
    def download_dir(self) -> Path:
        return self.local_loc_dir or self.own_dir / "cache"

    @functools.cached_property
    def users_of_downloads(self) -> Path:
        """Links to the unfinished runs that use a local-loc-dir, from whichever home and output folder."""
        return self.download_dir / HIDDEN_FOLDER / "users"


SETTINGS: dict[str, Setting[Any]] = {s.key: s for s in vars(Settings).values() if isinstance(s, Setting)}
