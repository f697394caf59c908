#!/bin/busybox sh
# Process 1 of the guest: runs Ignition as a node's initramfs would, reports, and powers off.
[ $$ = 1 ] || { echo 'init.sh runs only inside the guest' >&2; exit 1; }
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod "$module"; done

ip link set lo up
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up

# The kernel passes `platform=…` from its command line as a variable.
stage() {
  ignition --platform="${platform:-qemu}" --stage="$1" --root=/sysroot --config-cache=/cache.json \
    --state-file=/state --neednet=/neednet --log-to-stdout
}
if stage fetch && stage files; then
  echo "guest provisioned: $(cat /sysroot/etc/word)"
  [ -e /sysroot/etc/own ] && echo "guest is $(cat /sysroot/etc/hostname), with $(cat /sysroot/etc/own)"
else
  echo 'guest failed'
fi
poweroff -f
