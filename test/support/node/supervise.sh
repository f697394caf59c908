#!/usr/bin/env bash
# supervise.sh DIR ADDRESS/BITS SERVICE_RANGE
# Keeps a sandbox (see init.sh) until standard input closes, which it also does when the caller is
# killed. Then removes the sandbox's processes, its cgroups and DIR.
set -euo pipefail
dir=${1:?}

remove_cgroup() {
  local pid
  for _ in $(seq 300); do
    [ -d "$1" ] || return 0
    # Commands that entered only the network do not end with the pid namespace.
    while read -r pid; do kill -KILL "$pid" || true; done <"$1/cgroup.procs"
    find "$1" -depth -type d -exec rmdir {} + || sleep 0.1
  done
  return 1
}

clean_up() {
  local status=$? cgroup
  trap '' PIPE # Nobody may be reading any more.
  while read -r _ cgroup; do
    remove_cgroup "$cgroup" 2>/dev/null || { status=1; echo "could not remove $cgroup" >&2 || true; }
  done <"$dir/cgroups"
  rm -rf --one-file-system "$dir"
  exit "$status"
}

: >"$dir/cgroups"
trap clean_up EXIT

# In every hierarchy, a child of the caller's own cgroup, so that the caller's limits still apply.
while IFS=: read -r _ controllers path; do
  hierarchy=${controllers#name=}
  hierarchy=${hierarchy:-unified}
  [ -d "/sys/fs/cgroup/$hierarchy" ] || continue
  parent=/sys/fs/cgroup/$hierarchy${path%/}
  cgroup=$parent/${dir##*/}
  mkdir "$cgroup"
  echo "$hierarchy $cgroup" >>"$dir/cgroups"
  if [ "$hierarchy" = cpuset ]; then
    for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$cgroup/$file"; done
  fi
done </proc/self/cgroup

(
  while read -r _ cgroup; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done <"$dir/cgroups"
  echo "$BASHPID" >"$dir/pid"
  exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
    --propagation private bash "${0%/*}/init.sh" "$@"
)
