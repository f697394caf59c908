#!ipxe
# Your own web server holds these three files of the Fedora CoreOS live image.
set images http://192.0.2.2/fcos
kernel ${images}/kernel initrd=main coreos.live.rootfs_url=${images}/rootfs.img coreos.inst.install_dev={{.disk}} coreos.inst.ignition_url={{.userDataUrl}}
initrd --name main ${images}/initramfs.img
boot
