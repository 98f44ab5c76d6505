# Begins both of the copier's steps. It needs rclone and busybox. Comments and indents are left out of a job's request.
# Arguments: the shared disk, the try's folder as rclone names it, and the seconds for which a failed copy is tried again.
root=$1 there=$2 patience=$3 own=$1/.launcher
scratch=$(mktemp -d) || exit 74
export RCLONE_CONFIG= RCLONE_RETRIES=1 RCLONE_LOW_LEVEL_RETRIES=3 RCLONE_CONTIMEOUT=20s
export RCLONE_CONFIG_S3_TYPE=s3 RCLONE_CONFIG_GS_TYPE=gcs RCLONE_GCS_BUCKET_POLICY_ONLY=true
for kind in S3 GCS; do
  export RCLONE_${kind}_ENV_AUTH=true RCLONE_${kind}_NO_CHECK_BUCKET=true
done
# The copier's own variables beat what the host has passed on.
endpoint=${RCLONE_S3_ENDPOINT:-${AWS_ENDPOINT_URL_S3:-${AWS_ENDPOINT_URL:-$HOST_S3_ENDPOINT}}}
export RCLONE_S3_REGION="${RCLONE_S3_REGION:-${AWS_REGION:-${AWS_DEFAULT_REGION:-$HOST_S3_REGION}}}"
[ -z "$endpoint" ] || export RCLONE_S3_ENDPOINT="$endpoint" RCLONE_S3_PROVIDER="${RCLONE_S3_PROVIDER:-Other}"
export RCLONE_S3_PROVIDER="${RCLONE_S3_PROVIDER:-AWS}"
markers="--s3-directory-markers --gcs-directory-markers"
# rclone's usual encodings cannot write U+201B, which is its own escape.
raw="RCLONE_LOCAL_ENCODING=Raw RCLONE_S3_ENCODING=Raw RCLONE_GCS_ENCODING=Raw"

# The codes are those of jobs/remote/steps.py.
fail() {
  echo "$step: $2" >&2
  exit "$1"
}

# Only the time between tries counts against the patience, since one try at a large file may take longer than that.
insist() {
  waited=0
  until rclone "$@" 2>"$scratch/log"; do
    said=$(tail -n 1 "$scratch/log" | cut -c 21-900)
    ! grep -qE 'Code: 40[13]|Error 40[13]|(cached|default) credentials' "$scratch/log" || fail 77 "$said"
    ! grep -qE 'no space left|remaining disk space' "$scratch/log" || fail 74 "$said"
    ! grep -q 'directory not found' "$scratch/log" || fail 66 "$2 does not exist"
    [ $waited -lt "$patience" ] || fail 75 "$said"
    echo "$step, to be tried again: $said" >&2
    [ $step = fetch ] || touch "$own/retrying"
    pause=$((2 + waited / 4))
    sleep $pause
    waited=$((waited + pause))
  done
}
