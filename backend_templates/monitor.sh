#!/bin/sh
# Runs beside a task on Google Batch, where the machine is the task's alone. It needs only sh and sleep.
# Each line has a mark, the seconds so far, the CPU seconds so far and the peak memory in MB so far.

read_cpu() {
  read -r _ user nice system _ </proc/stat
  ticks=$((user + nice + system))
}

read_memory() {
  while read -r name kilobytes _; do
    case $name in
      MemTotal:) total=$kilobytes ;;
      MemAvailable:) megabytes=$(((total - kilobytes) / 1024)); return ;;
    esac
  done </proc/meminfo
}

read_cpu
first_ticks=$ticks seconds=0 peak=0
while :; do
  read_memory
  [ "$megabytes" -le "$peak" ] || peak=$megabytes
  # Often at first, so that a short task is measured too, and then seldom, so that a week's log stays small.
  if [ "$seconds" -lt 60 ] || [ $((seconds % 10)) = 0 ]; then
    read_cpu
    printf 'launcher-monitor\t%s\t%s\t%s\n' "$seconds" $(((ticks - first_ticks) / 100)) "$peak" || exit
  fi
  sleep 1 || exit
  seconds=$((seconds + 1))
done
