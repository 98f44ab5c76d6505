"""Every setting. A key is its attribute's name with hyphens; the flag and the variable follow from it."""

import os
from pathlib import Path
from typing import Any

from caper_like.base.quantities import parse_megabytes
from caper_like.settings.declaration import (
    Choice,
    Setting,
    Values,
    amount,
    arguments,
    boolean,
    comma_list,
    lenient_path,
    minutes,
    multiplier,
    node_folder,
    optional,
    path,
    path_or_url,
    port_number,
    program,
    seconds,
    switch,
    web_address,
    whole_number,
    word_list,
)
from caper_like.settings.overrides import override_list

CLUSTERS = ("slurm", "sge", "pbs", "lsf")
DISPATCHED = ("local", *CLUSTERS)
"""The backends whose jobs we run ourselves."""
CLOUDS = ("gcp", "aws")
BACKENDS = (*DISPATCHED, *CLOUDS)
HIDDEN_FOLDER = ".launcher"
UNFINISHED_RUNS = "unfinished"

# Groups, in the order of the reference page. A command takes the flags of the groups that it uses.
FOLDERS = "Folders"
INPUTS = "Inputs"
RUNNING = "Running"
ENVIRONMENTS = "Containers and environments"
CLUSTER = "Any cluster"
SCHEDULERS = "Slurm, SGE, PBS and LSF"
CLOUD = "Google Batch and AWS Batch"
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
    return Path(os.path.abspath(os.path.expanduser(os.environ.get("LAUNCHER_HOME") or "~/.launcher")))


def _backend(text: str) -> str:
    """Any other name may be a provider of the user's backend file, so it is judged at launch."""
    return text.lower() if text.lower() in BACKENDS else text


def _extra(command: str, backend: str) -> Setting[list[str]]:
    return Setting(arguments, "", f"More arguments for every {command}.", group=SCHEDULERS, init=(backend,))


def _resources(command: str) -> Setting[str | None]:
    text = f"Replaces the resource arguments of {command}. May hold WDL placeholders such as ${{cpu}}."
    return optional(str, text, group=SCHEDULERS)


def _leader(command: str) -> Setting[list[str]]:
    text = (
        f"Resource arguments of a leader's {command}. Default: 4 GB, and the longest time up to 48 h that is accepted."
    )
    return Setting(arguments, "", text, group=LEADERS)


def _image(help: str) -> Setting[str | None]:
    return optional(str, help, group=ENVIRONMENTS, bare="true")


def _of_cloud(help: str, *old_names: str, init: str = "") -> Setting[str | None]:
    return optional(str, help, group=CLOUD, old_names=old_names, init=(init,))


def _duplication(cloud: str) -> Setting[str]:
    text = f"Whether a task that is reused on {cloud} refers to the earlier outputs, or copies them."
    return Setting(Choice("reference", "copy"), "reference", text, group=CLOUD)


class Settings(Values):
    local_out_dir = Setting(path, ".", "Where outputs go.", group=FOLDERS, old_names=("out-dir",), init=DISPATCHED)
    local_loc_dir = optional(
        path,
        "Where downloaded inputs are kept. Default: .launcher/cache in the output folder.",
        group=FOLDERS,
        old_names=("tmp-dir",),
        init=DISPATCHED,
    )
    image_dir = optional(path, "Where Apptainer images are kept. Default: images in local-loc-dir.", group=FOLDERS)

    ignore_womtool = switch("Skip validation of the WDL and its inputs.", group=INPUTS)
    strict = switch("Always ask Womtool too, which takes a JVM and a few seconds.", group=INPUTS)
    no_deepcopy = switch("Download nothing: pass URLs to the workflow as they are.", group=INPUTS)
    localize_strings = switch("Also download URLs that are given for String inputs.", group=INPUTS)
    offline = switch("Use only what is already downloaded, and list what is not.", group=INPUTS)
    max_concurrent_downloads = Setting(whole_number(1), "6", "Downloads at a time.", group=INPUTS)
    download_timeout = Setting(seconds, "30s", "Silence after which a download is tried again.", group=INPUTS)
    gcs_billing_project = optional(
        str, "Your Google Cloud project that pays for downloads from requester-pays gs:// buckets.", group=INPUTS
    )
    s3_requester_pays = switch(
        "Let your AWS account pay for downloads from requester-pays s3:// buckets.", group=INPUTS
    )

    profile = optional(str, "Also use the keys under [profile NAME] in the configuration file.", group=RUNNING)
    backend = Setting(
        _backend, "local", f"Where tasks run: {', '.join(BACKENDS)}.", group=RUNNING, short="-b", init=BACKENDS
    )
    backend_file = optional(path, "A Cromwell configuration file, included after ours.", group=RUNNING)
    max_concurrent_tasks = Setting(whole_number(1), "1000", "Tasks queued or running at a time.", group=RUNNING)
    file_error_wait = Setting(
        seconds,
        "2m",
        "How long a run keeps trying when its files cannot be read or written. Then it stops, and leaves its jobs running.",
        group=RUNNING,
    )
    on_hangup = Setting(
        Choice("continue", "abort"),
        "continue",
        "What `run` does when its terminal closes: continue in the background, or abort.",
        group=RUNNING,
    )
    max_retries = Setting(whole_number(0), "1", "Retries of a failed task that sets no maxRetries.", group=RUNNING)
    override = Setting(
        override_list,
        "",
        "Change what matching tasks ask for, as in align.memory=32G. May be repeated, and the last wins.",
        group=RUNNING,
    )
    scratch = optional(
        node_folder,
        "A folder on the node, such as $TMPDIR. Tasks work in it, and their files are moved back.",
        group=RUNNING,
        init=CLUSTERS,
    )
    max_cpu = optional(whole_number(1), "Lower any task's cpu request to this.", group=RUNNING)
    max_memory = optional(parse_megabytes, "Lower any task's memory request to this, such as 64G.", group=RUNNING)
    max_time = optional(minutes, "Lower any task's time request to this, such as 48h.", group=RUNNING)
    memory_retry_multiplier = Setting(
        multiplier, "1.5", "A retry after a memory kill asks this much more.", group=RUNNING
    )
    memory_retry_error_keys = Setting(
        comma_list,
        "OutOfMemory,Killed,MemoryError,bad_alloc,Cannot allocate memory",
        "Words in a failed task's stderr that also earn more memory.",
        group=RUNNING,
    )
    time_retry_multiplier = Setting(multiplier, "2", "A retry after a time limit asks this much more.", group=RUNNING)
    max_reruns = Setting(
        whole_number(0),
        "3",
        "Reruns after preemption, a node failure or a full disk. They do not count as retries.",
        group=RUNNING,
    )
    job_setup = optional(
        str, "A shell line that runs before every task, such as: module load apptainer", group=RUNNING, init=CLUSTERS
    )
    soft_glob_output = switch("Collect glob outputs by symbolic link. Automatic where hard links fail.", group=RUNNING)

    environment = Setting(
        Choice("auto", "docker", "podman", "singularity", "conda", "host", apptainer="singularity"),
        "auto",
        "What tasks run in. auto picks what this machine has for what each task names; host uses no container.",
        group=ENVIRONMENTS,
        init=DISPATCHED,
    )
    docker = _image("Run tasks in Docker. A value is the default image; without one, the WDL's is used.")
    singularity = _image("Run tasks in Apptainer or Singularity. A value is the default image.")
    conda = _image("Run tasks in a Conda environment. A value is the default environment's name or folder.")

    array_size = optional(
        whole_number(0),
        "The most tasks in one job array; 0 turns arrays off. Default: 1000, or the site's limit.",
        group=CLUSTER,
    )
    memory_per_cpu = optional(
        boolean,
        "Ask for memory per core instead of per job. Default: true on SGE, false elsewhere.",
        group=CLUSTER,
    )
    memory_unit = optional(
        Choice("kb", "mb", "gb"),
        "Ask for memory as a bare number in this unit, for sites that refuse a suffix.",
        group=CLUSTER,
    )
    memory_resource = optional(
        comma_list,
        "The site's names for memory. Default: h_vmem on SGE, mem on PBS and LSF. none asks for no memory.",
        group=CLUSTER,
    )
    time_resource = optional(str, "The site's name for time. Default: h_rt on SGE, walltime on PBS.", group=CLUSTER)
    gpu_resource = optional(
        str, "The site's name for GPUs. Default: gpu on Slurm and SGE, gpus on Torque, ngpus on PBS Pro.", group=CLUSTER
    )
    scheduler_poll_interval = Setting(seconds, "15s", "Time between status queries.", group=CLUSTER)
    scheduler_timeout = Setting(seconds, "60s", "How long a scheduler's command may take.", group=CLUSTER)
    shared_fs_wait = Setting(seconds, "1s", "Wait after a job ends, for its files to reach this host.", group=CLUSTER)

    slurm_partition = optional(str, "Slurm partition. List them with: sinfo -s", group=SCHEDULERS, init=("slurm",))
    slurm_account = optional(str, "Slurm account, if your site asks for one.", group=SCHEDULERS, init=("slurm",))
    slurm_qos = optional(str, "Slurm quality of service.", group=SCHEDULERS, init=("slurm",))
    slurm_extra_param = _extra("sbatch", "slurm")
    slurm_resource_param = _resources("sbatch")
    sge_pe = optional(
        str,
        "Parallel environment for tasks with several cores. List them with: qconf -spl",
        group=SCHEDULERS,
        init=("sge",),
    )
    sge_queue = optional(str, "SGE queue. List them with: qconf -sql", group=SCHEDULERS, init=("sge",))
    sge_extra_param = _extra("qsub on SGE", "sge")
    sge_resource_param = _resources("qsub on SGE")
    pbs_queue = optional(str, "PBS queue. List them with: qstat -Q", group=SCHEDULERS, init=("pbs",))
    pbs_dialect = Setting(
        Choice("auto", "torque", "pro", openpbs="pro"),
        "auto",
        "torque asks with nodes=1:ppn=, pro (also OpenPBS) with select=.",
        group=SCHEDULERS,
        init=("pbs",),
    )
    pbs_extra_param = _extra("qsub on PBS", "pbs")
    pbs_resource_param = _resources("qsub on PBS")
    lsf_queue = optional(str, "LSF queue. List them with: bqueues", group=SCHEDULERS, init=("lsf",))
    lsf_reserve_per_cpu = optional(
        boolean, "Whether LSF multiplies rusage[mem] by the cores. Default: as bparams says.", group=SCHEDULERS
    )
    lsf_limit_per_cpu = optional(
        boolean, "Whether LSF multiplies bsub -M by the cores. Default: memory-per-cpu.", group=SCHEDULERS
    )
    lsf_extra_param = _extra("bsub", "lsf")
    lsf_resource_param = _resources("bsub")

    spot = optional(whole_number(0), "Try each task on a preemptible machine this many times first.", group=CLOUD)
    gcp_prj = _of_cloud("The Google Cloud project's id.", init="gcp")
    gcp_out_dir = _of_cloud("Where outputs go, as gs://BUCKET/FOLDER.", "out-gcs-bucket", init="gcp")
    gcp_loc_dir = _of_cloud("Where inputs are uploaded. Default: .launcher/cache in gcp-out-dir.", "tmp-gcs-bucket")
    gcp_region = Setting(str, "us-central1", "The region that jobs run in.", group=CLOUD, init=("gcp",))
    gcp_zones = optional(word_list, "Zones for tasks that name none. Default: the region's b and c.", group=CLOUD)
    gcp_service_account_key_json = optional(
        lenient_path,
        "A service account's key. Default: the application-default credentials.",
        group=CLOUD,
        init=("gcp",),
    )
    gcp_compute_service_account = _of_cloud("The account that jobs run as. Default: Compute Engine's default one.")
    gcp_monitoring_script = _of_cloud("A script (path or URL) that runs beside each task, in place of ours; or none.")
    gcp_helper_image = Setting(
        str,
        "google/cloud-sdk:461.0.0-alpine",
        "The image with which every job copies its files. It must have gsutil, and Python at /usr/bin/python3.",
        group=CLOUD,
    )
    gcp_call_caching_dup_strat = _duplication("Google Batch")
    aws_batch_arn = _of_cloud("The ARN of the job queue.", init="aws")
    aws_out_dir = _of_cloud("Where outputs go, as s3://BUCKET/FOLDER.", "out-s3-bucket", init="aws")
    aws_loc_dir = _of_cloud("Where inputs are uploaded. Default: .launcher/cache in aws-out-dir.", "tmp-s3-bucket")
    aws_region = _of_cloud("The region. Default: that of the job queue.")
    aws_call_caching_dup_strat = _duplication("AWS Batch")

    engine = Setting(
        Choice("auto", "embedded", "cromwell"),
        "auto",
        "What runs the workflow. auto takes the embedded engine, which needs no Java, where it can.",
        group=ENGINE,
    )
    engine_dir = optional(
        path, "Where Cromwell and Java (1 GB) are installed. Default: engine in the home.", group=ENGINE
    )
    cromwell_version = Setting(whole_number(79), "89", "The release of Cromwell to install.", group=ENGINE)
    conda_channel = Setting(str, "conda-forge", "The channel, or mirror URL, that the engine comes from.", group=ENGINE)
    cromwell = optional(path_or_url, "A Cromwell jar of your own (path or URL), release 79 or later.", group=ENGINE)
    womtool = optional(path_or_url, "A Womtool jar of your own (path or URL), release 79 or later.", group=ENGINE)
    java = optional(program, "A java program of your own.", group=ENGINE)
    java_heap_run = Setting(parse_megabytes, "4G", "Cromwell's largest heap.", group=ENGINE)
    java_heap_womtool = Setting(parse_megabytes, "1G", "Womtool's largest heap.", group=ENGINE)
    stock_timers = switch("Leave the waits that Cromwell has no setting for as long as they are.", group=ENGINE)
    cromwell_stdout = optional(path, "Write Cromwell's log here instead of in the run's folder.", group=ENGINE)

    disable_call_caching = switch("Neither reuse finished tasks nor offer this run's for reuse.", group=DATABASE)
    local_hash_strat = Setting(
        Choice("file", "path", "path+modtime", "xxh64", "fingerprint", md5="file"),
        "path+modtime",
        "How a changed input file is recognised. file (MD5) and xxh64 read all of it.",
        group=DATABASE,
    )
    db = Setting(
        Choice("file", "in-memory", "postgresql", "mysql", mariadb="mysql", postgres="postgresql"),
        "file",
        "Where finished tasks are remembered. in-memory forgets them when the run ends.",
        group=DATABASE,
    )
    file_db = optional(
        path, "Remember finished tasks in PATH.calls instead of under the output folder.", group=DATABASE, short="-d"
    )
    db_timeout = Setting(whole_number(250), "30000", "Milliseconds to wait for the database.", group=DATABASE)
    mysql_db_ip = Setting(str, "localhost", "MySQL or MariaDB host.", group=DATABASE)
    mysql_db_port = Setting(port_number, "3306", "MySQL port.", group=DATABASE)
    mysql_db_user = Setting(str, "cromwell", "MySQL user.", group=DATABASE)
    mysql_db_password = Setting(str, "cromwell", "MySQL password.", group=DATABASE, secret=True)
    mysql_db_name = Setting(str, "cromwell", "MySQL database.", group=DATABASE)
    postgresql_db_ip = Setting(str, "localhost", "PostgreSQL host.", group=DATABASE)
    postgresql_db_port = Setting(port_number, "5432", "PostgreSQL port.", group=DATABASE)
    postgresql_db_user = Setting(str, "cromwell", "PostgreSQL user.", group=DATABASE)
    postgresql_db_password = Setting(str, "cromwell", "PostgreSQL password.", group=DATABASE, secret=True)
    postgresql_db_name = Setting(str, "cromwell", "PostgreSQL database.", group=DATABASE)

    notify_email = optional(comma_list, "Addresses to mail, through sendmail, when a run ends.", group=NOTIFICATIONS)
    notify_url = optional(web_address, "A URL to POST JSON to when a run ends.", group=NOTIFICATIONS, secret=True)
    on_finish = optional(
        str, "A shell command to run when a run ends. It gets that JSON on stdin.", group=NOTIFICATIONS
    )

    hostname = optional(
        str,
        "The host of a server. For `server`, the interface to listen on. Default: loopback.",
        group=CLIENT,
        old_names=("ip",),
    )
    port = Setting(port_number, "8000", "The server's port. For `server`, 0 picks a free one.", group=CLIENT)
    no_server_heartbeat = switch("Neither write nor read the heartbeat file.", group=CLIENT)
    server_heartbeat_file = optional(
        path, "Where a server says that it lives. Default: server_heartbeat in the home.", group=CLIENT
    )
    server_heartbeat_timeout = Setting(
        whole_number(1), "120000", "Milliseconds after which a heartbeat counts as dead.", group=CLIENT
    )

    no_auth = switch("Ask for no token. Anyone who reaches the port can then run commands as you.", group=SERVER)
    abort_on_exit = switch(
        "Abort the server's runs when it stops, instead of leaving their jobs running.", group=SERVER
    )
    exit_when_idle = optional(seconds, "Stop once there has been no workflow for this long, such as 30m.", group=SERVER)
    max_concurrent_workflows = Setting(whole_number(1), "40", "Workflows at a time.", group=SERVER)
    java_heap_server = Setting(parse_megabytes, "10G", "The server's largest heap.", group=SERVER)

    leader_job_name = optional(
        str, "The leader job's name. Default: the run's label, or its workflow's.", group=LEADERS
    )
    leader_scheduler = optional(
        Choice(*CLUSTERS), "The leader's scheduler, for use with backend=local. Default: the backend.", group=LEADERS
    )
    max_handovers = Setting(whole_number(0), "20", "How often a leader may pass its run to a successor.", group=LEADERS)
    slurm_leader_job_resource_param = _leader("sbatch")
    sge_leader_job_resource_param = _leader("qsub on SGE")
    pbs_leader_job_resource_param = _leader("qsub on PBS")
    lsf_leader_job_resource_param = _leader("bsub")

    price_per_cpu_hour = optional(amount, "The price of a requested core for an hour, in any currency.", group=PRICES)
    price_per_gb_hour = optional(amount, "The price of a requested GB of memory for an hour.", group=PRICES)
    price_per_gpu_hour = optional(amount, "The price of a GPU for an hour.", group=PRICES)

    @property
    def own_dir(self) -> Path:
        """The one hidden folder that holds our files, beside the outputs."""
        return self.local_out_dir / HIDDEN_FOLDER

    @property
    def calls_dir(self) -> Path:
        """Where finished tasks are remembered."""
        return Path(f"{self.file_db}.calls") if self.file_db else self.own_dir / "calls"

    @property
    def can_take_up_a_run(self) -> bool:
        """Whether a lost `launcher run` can go on. For that, launcher must have kept its jobs and its finished tasks."""
        return self.backend in DISPATCHED and self.db in ("file", "in-memory")

    @property
    def may_use_scratch(self) -> bool:
        return bool(self.scratch) or any(each.key == "scratch" for each in self.override)

    @property
    def download_dir(self) -> Path:
        return self.local_loc_dir or self.own_dir / "cache"

    @property
    def users_of_downloads(self) -> Path:
        """Links to the unfinished runs that use a local-loc-dir, from whichever home and output folder."""
        return self.download_dir / HIDDEN_FOLDER / "users"


SETTINGS: dict[str, Setting[Any]] = {s.key: s for s in vars(Settings).values() if isinstance(s, Setting)}
