# Runs a task's script in the task's own image, notes what it used, and lists the files to upload. It needs only bash 3.2.
# It exits with 0 whatever the script does. Other codes are those of jobs/remote/steps.py.
# Arguments: the shared disk, the script, and any word if the copier is a sidecar that must be waited for.
root=$1 script=$2 has_sidecar=$3 own=$1/.launcher
# A task that is stopped leaves no `ended`, so its exit code is not taken for its own.
trap 'exit 143' TERM INT

fail() {
  echo "upload: $2" >&2
  exit "$1"
}

# Sets $value to a counter of this container's control group, of either version.
counter() {
  local file name number
  value=0
  for file in /sys/fs/cgroup/{,memory/}memory.{stat,events,oom_control}; do
    [ -r $file ] || continue
    while read -r name number; do
      [[ " $* " != *" $name "* ]] || value=$number
    done <$file
  done
}

# The group's own peak would count the cache of every file that the task has read.
watch_memory() {
  local peak=0 pause
  while :; do
    counter anon total_rss
    ((value <= peak)) || { peak=$value; echo $peak >>"$own/memory"; }
    ((BASH_VERSINFO > 3 && SECONDS < 10)) && pause=0.2 || pause=1
    read -r -t $pause _ <>"$own/to-task"
  done
}

# Sets $encoded to a name as rclone writes it: with a picture for each control character, and U+201B before a real one.
encode() {
  local code from to escape=$'\342\200\233'
  encoded=$1
  if [[ $encoded == *[$'\342\357']* ]]; then
    for from in "$escape" $'\357\274\217' $'\342\220\241' $(printf '\342\220%b ' '\02'{0..3}{0..7}); do
      encoded=${encoded//"$from"/$escape$from}
    done
  fi
  [[ $encoded == *[[:cntrl:]]* ]] || return 0
  for code in {1..31} 127; do
    printf -v from '\\%o' $code
    printf -v from "$from"
    printf -v to '\\342\\220\\%o' $((code == 127 ? 161 : 128 + code))
    printf -v to "$to"
    encoded=${encoded//"$from"/$to}
  done
}

# The copier cannot see this image's own files, so a link to one gives way to a copy. Fails for a link to leave out.
bring_in() {
  local target
  [ -f "$1" ] || [ -d "$1" ] || return
  [ -L "$1" ] && type -P readlink >/dev/null || return 0
  target=$(readlink -f "./$1")
  [ ! -d "$1" ] || [[ $(cd -P "./$2" && echo "$PWD/") != "${target%/}"/* ]] || return  # it leads to a folder above
  [[ $target != "$root"/* ]] || return 0
  rm "./$1" && cp -RL "$target" "./$1" || fail 75 "$1 is a link to $target, which could not be copied"
}

# Lists a file, or a folder with all that is in it. $2 is the folder that it is in.
add() {
  local entry is_empty=1
  bring_in "$1" "$2" || return
  encode "$1"
  [ -d "$1" ] || { printf '%s\n' "$encoded" >&3 || fail 74 "the disk is full"; return 0; }
  # Two folders may link to each other.
  for entry in "${above[@]}"; do [ ! "$1" -ef "$entry" ] || return; done
  [ -r "$1" ] && [ -x "$1" ] || fail 75 "the folder $1 cannot be read"
  local above=("${above[@]}" "$1") name=$encoded
  for entry in "$1"/*; do ! add "$entry" "$1" || is_empty=; done
  printf '%s\n' "$name" >&4
  [ -z "$is_empty" ] || printf '%s\n' "$name" >&5
}

# The same for a name that was asked for, any of whose folders may be a link.
want() {
  local rest=$1 folder=
  while [[ $rest == */* ]]; do
    bring_in "${folder:+$folder/}${rest%%/*}" "$folder" || return
    folder=${folder:+$folder/}${rest%%/*} rest=${rest#*/}
  done
  add "$1" "$folder"
}

# Sets $json to the lines of a file, as an array.
as_json() {
  local line backslash=\\
  json=
  while IFS= read -r line; do
    line=${line//"$backslash"/"$backslash$backslash"}
    json+=",\"${line//\"/"$backslash"\"}\""
  done <"$1"
  json="[${json#,}]"
}

counter oom_kill
kills=$value began=${EPOCHREALTIME/,/.}
cd "$root/execution" || exit
watch_memory &
watcher=$!
# A plain background job would ignore SIGINT and SIGQUIT, and so would the task.
set -m
"$BASH" "$script" "$root/tmp" </dev/null &
set +m
wait $!
code=$? finished=${EPOCHREALTIME/,/.}
times >"$own/times"
kill $watcher
wait $watcher 2>/dev/null
counter oom_kill
kills=$((value - kills)) peak=0
[ ! -e "$own/memory" ] || while read -r value; do peak=$value; done <"$own/memory"
{ read -r _; read -r times; } <"$own/times"

LC_ALL=C above=()
shopt -s nullglob
. "$own/uploads.sh"
shopt -s dotglob
{ for name in "${names[@]}"; do want "$name"; done; :; } 3>"$own/wanted" 4>"$own/folders" 5>"$own/empty" ||
  fail 74 "the disk is full"
as_json "$own/wanted"
files=$json
as_json "$own/folders"
printf '{"exit_code": %s, "began": %s, "finished": %s, "times": "%s", "peak_bytes": %s, "memory_kills": %s, "files": %s, "folders": %s}\n' \
  $code "${began:-null}" "${finished:-null}" "$times" "$peak" $kills "$files" "$json" >"$own/summary" &&
  echo >"$own/ended" || fail 74 "the disk is full"

[ -n "$has_sidecar" ] || exit 0
echo 1<>"$own/to-copier"
until [ -s "$own/uploaded" ]; do read -r -t 1 _ <>"$own/to-task"; done
read -r code said <"$own/uploaded"
echo "$said" >&2
exit "$code"
