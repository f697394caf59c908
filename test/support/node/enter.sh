#!/usr/bin/env bash
# enter.sh DIR network|all COMMAND...
# Runs a command in a sandbox's cgroups, and in its network namespace or in all of its namespaces.
set -euo pipefail
dir=${1:?} scope=${2:?}
shift 2

read -r pid <"$dir/pid"
while read -r _ cgroup; do echo $$ >"$cgroup/cgroup.procs"; done <"$dir/cgroups"
unset {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy

[ "$scope" = all ] || exec nsenter --target "$pid" --net -- "$@"
# The target is `unshare`, which is in every namespace of the sandbox but that of process ids.
exec nsenter --target "$pid" --net --mount --uts --ipc --cgroup \
  --pid="/proc/$pid/ns/pid_for_children" -- "$@"
