# Uploads what the task's wrapper has listed, and then the record of results. With a fourth argument, it is a sidecar.
step=upload work=$root/execution

upload() {
  # A link that leads out of the shared disk would be followed in this container, which has credentials.
  find "$root" -type l -exec sh -c 'for link; do case $(readlink -f "$link") in "$0"/*) ;; *) rm "$link" ;; esac; done' "$root" {} +
  if [ -s "$own/ended" ]; then
    cp "$own/wanted" "$own/empty" "$own/summary" "$scratch" || fail 75 "the list of outputs is gone"
  else
    printf 'stdout\nstderr\n' >"$scratch/wanted"; : >"$scratch/empty"; echo null >"$scratch/summary"
  fi
  # Only where needed, since a bucket then refuses any stray file whose name is not UTF-8.
  ! echo "$there" | grep -q "$(printf '\342\200\233')" - "$scratch/wanted" "$scratch/empty" || export $raw
  insist copy "$work" "$there/execution" -L --files-from-raw "$scratch/wanted" --no-traverse --transfers 8
  while IFS= read -r name; do insist mkdir "$there/execution/$name" $markers; done <"$scratch/empty"
  insist lsjson "$work" -LR --files-from-raw "$scratch/wanted" --files-only --hash-type md5 --no-mimetype >"$scratch/files"
  (cd "$scratch" && echo '{"summary":' && cat summary && echo ',"files":' && cat files && echo '}') >"$scratch/record" ||
    fail 74 "the record could not be written"
  insist copyto "$scratch/record" "$there/.launcher/results.json" --no-check-dest
}

show_streams() {
  for name in stdout stderr; do
    [ ! -L "$work/$name" ] && [ -s "$work/$name" ] && [ ! "$work/$name" -ot "$scratch/$name" ] || continue
    tail -c 1048576 "$work/$name" >"$scratch/$name"
    rclone copyto "$scratch/$name" "$there/execution/$name" --no-check-dest --low-level-retries 1
  done
}

[ -e "$own/ready" ] || exit 0
[ -n "$4" ] || { upload; exit; }

# A sidecar is started again whenever it exits, so it stays until it is told to go. It gives its result to the wrapper.
trap 'is_told=1' TERM
is_told= waited=0
until [ -s "$own/ended" ] || [ -n "$is_told" ]; do
  read -r -t 1 _ <>"$own/to-copier"
  waited=$((waited + 1))
  [ $((waited % 30)) != 0 ] || show_streams
done
[ -z "$is_told" ] || patience=0
if [ ! -s "$own/uploaded" ]; then
  (upload) 2>"$scratch/said"
  echo "$? $(tail -n 1 "$scratch/said")" >"$own/uploaded"
  echo 1<>"$own/to-task"
fi
until [ -n "$is_told" ]; do sleep 1 & wait; done
