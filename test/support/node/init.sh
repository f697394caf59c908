#!/usr/bin/env bash
# init.sh DIR ADDRESS/BITS SERVICE_RANGE
# Process 1 of a sandbox: makes its mounts and its network, so that a kubelet can change nothing on
# the machine. Prints "ready", and ends, with all else inside, when standard input closes.
set -euo pipefail
dir=${1:?} address=${2:?} service_range=${3:?}
[ $$ = 1 ] || { echo 'init.sh runs only in namespaces of its own' >&2; exit 1; }

echo test-node >/proc/sys/kernel/hostname
mount -n -t tmpfs tmpfs /run
for folder in lib log; do
  mkdir "$dir/$folder"
  mount --bind "$dir/$folder" "/var/$folder"
done

# A read-only /sys, in which only the sandbox's own cgroups show.
mkdir /run/cgroup
mount -t tmpfs tmpfs /run/cgroup
while read -r hierarchy cgroup; do
  mkdir "/run/cgroup/$hierarchy"
  mount --bind "$cgroup" "/run/cgroup/$hierarchy"
done <"$dir/cgroups"
umount --lazy /sys
mount -t sysfs -o ro sysfs /sys
mount --move /run/cgroup /sys/fs/cgroup

# A read-only /proc/sys, but for net/, which belongs to this namespace.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys

# The kubelet insists on these machine-wide values. It reads them from plain files instead.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

# The mounts began as private, so they are now shared within this namespace only.
mount --make-rshared /

ip link set lo up
# Without a fixed hardware address, a bridge changes its own as pods come and go.
ip link add cni0 address 02:00:0a:58:00:01 type bridge
ip address add "$address" dev cni0
ip link set cni0 up
ip route add "$service_range" dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

echo ready
cat >/dev/null # While bash waits for this, it reaps orphans.
exit 0
