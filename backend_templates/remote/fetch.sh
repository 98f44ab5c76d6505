# Claims the try, and lays out the shared disk.
step=fetch
export $raw
trap 'exit 143' TERM
# Of two jobs for one try, only the one whose token is in the bucket goes on. A paused run puts its own there.
cat /proc/sys/kernel/random/uuid >"$scratch/token"
case $there in s3:*) set -- --header-upload 'If-None-Match: *' ;; *) set -- ;; esac
insist copyto "$scratch/token" "$there/.launcher/started" --ignore-existing "$@"
printf 'started\njob.tar\n' >"$scratch/list"
insist copy "$there/.launcher" "$scratch" --files-from-raw "$scratch/list" --no-traverse
[ -e "$scratch/job.tar" ] || fail 66 "$there/.launcher/job.tar does not exist"
cmp -s "$scratch/token" "$scratch/started" || fail 73 "another job has this try"
tar -xf "$scratch/job.tar" -C "$root" || fail 74 "the script could not be unpacked"

# What the list of inputs calls.
files() { insist copy "$1" "$own/fetched/$2" --files-from-raw "$own/list-$2" --no-traverse --transfers 8; }
place() { ln "$own/fetched/$1" "$2" 2>/dev/null || fail 66 "$3 does not exist"; }
folder() { insist copy "$1" "$2" --create-empty-src-dirs $markers; }
. "$own/inputs.sh"
rm -rf "$own/fetched"
# The task's user may be anyone, and a bucket does not keep which files are programs.
mkfifo "$own/to-task" "$own/to-copier"
chmod -R 777 "$root"/* "$own" && : >"$own/ready" || fail 74 "the disk cannot be written"
