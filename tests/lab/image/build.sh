#!/usr/bin/env bash
# Builds the guest in a directory: kernel, initramfs, root disk and, for each version, a read-only
# disk of Kubernetes binaries. What is up to date is kept. Installs nothing and mounts nothing.
#
# usage: build.sh DIRECTORY KUBERNETES_VERSION...
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
work=${1:?name a directory to build in}
shift
packages=(systemd containerd runc docker.io busybox-static python3 util-linux mount
    coreutils findutils grep dash kmod base-files xfsprogs
    containernetworking-plugins prometheus-node-exporter)
boot_modules=(virtio_pci virtio_blk crc32c_generic ext4 xfs fuse 9pnet_virtio 9p overlay
    virtio_net veth bridge)
export PATH=$PATH:/usr/sbin:/sbin

mkdir -p "$work"
cd "$work"
root=$PWD/rootfs

download_debs() {
    rm -rf kernel kernel-deb
    mkdir -p debs/partial kernel-deb
    rm -f debs/*.deb
    : >empty-status
    # With an empty status file apt fetches the whole dependency closure.
    apt-get -qq -y --download-only --no-install-recommends -o Debug::NoLocking=1 \
        -o APT::Sandbox::User="$(id -un)" -o Dir::State::status="$PWD/empty-status" \
        -o Dir::Cache="$PWD/debs" -o Dir::Cache::archives="$PWD/debs" install "${packages[@]}"
    local kernel
    kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
    (cd kernel-deb && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$kernel")
    dpkg -x kernel-deb/"$kernel"_*.deb kernel
    cp kernel/boot/vmlinuz-* vmlinuz
}

build_root_disk() {
    rm -rf "$root" root.img
    mkdir -p "$root"/usr/{bin,sbin,lib,lib64,local/busybox} "$root"/{lab,opt/k8s,opt/images}
    for dir in bin sbin lib lib64; do ln -s "usr/$dir" "$root/$dir"; done
    for deb in debs/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$root" --keep-directory-symlink
    done
    rm -rf "$root"/usr/share/{doc,man,locale,info,perl} "$root/var/run"
    ln -s ../run "$root/var/run"
    for applet in $("$root/bin/busybox" --list); do
        ln -s /bin/busybox "$root/usr/local/busybox/$applet"
    done
    # Compiling the standard library under emulation would add to every boot.
    python3 -m compileall -qq -s "$root" -p / "$root/usr/lib/python3.11" || true

    echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
    echo 'root:x:0:' >"$root/etc/group"
    echo 'lab' >"$root/etc/hostname"
    echo '127.0.0.1 localhost' >"$root/etc/hosts"
    echo '0123456789abcdef0123456789abcdef' >"$root/etc/machine-id"
    : >"$root/etc/resolv.conf"
    cp "$here/lab.service" "$root/etc/systemd/system/"

    gcc -O2 -Wall -static -pthread -o load "$here/load.c"
    python3 "$here/containers.py" "$root/bin/busybox" load "$root/opt/images"
    cp load "$root/usr/bin/"
    mkfs.ext4 -q -b 4096 -N 24000 -d "$root" root.img 1536M
}

build_initramfs() {
    rm -rf initramfs
    mkdir -p initramfs/{bin,dev,proc,root,modules}
    cp "$root/bin/busybox" initramfs/bin/
    cp "$here/init" initramfs/init
    local module
    for module in "${boot_modules[@]}"; do add_module "$module"; done
    (cd initramfs && find . | "$root/bin/busybox" cpio -o -H newc) >initramfs.cpio
}

# Copies a module after those it depends on and notes the order to load them in.
add_module() {
    local file dependency
    file=$(find kernel -name "${1//[_-]/[_-]}.ko" | head -1)
    [[ -n $file && ! -e initramfs/modules/${file##*/} ]] || return 0
    for dependency in $(tr '\0' '\n' <"$file" | sed -n 's/^depends=//p' | tr , ' '); do
        add_module "$dependency"
    done
    cp "$file" initramfs/modules/
    echo "${file##*/}" >>initramfs/modules/order
}

build_kubernetes_disk() {
    local version=$1
    [[ -x etcd/bin/etcd ]] || micromamba create -y -q -p "$PWD/etcd" -c conda-forge etcd
    [[ -x k8s-$version/bin/kubelet ]] ||
        micromamba create -y -q -p "$PWD/k8s-$version" -c conda-forge "kubernetes-server=$version"
    rm -rf k8s-disk k8s-disk.img
    mkdir k8s-disk
    cp etcd/bin/etcd "k8s-$version"/bin/{kubelet,kube-apiserver} k8s-disk/
    mkfs.ext4 -q -O ^has_journal -d k8s-disk k8s-disk.img "$(($(du -sm k8s-disk | cut -f1) * 11 / 10 + 64))M"
    mv k8s-disk.img "k8s-$version.img"
    rm -rf k8s-disk
}

sources=$(cat "$here"/{build.sh,containers.py,init,lab.service,load.c} | sha256sum)
if [[ $sources != "$(cat built-from 2>/dev/null)" ]]; then
    rm -f built-from
    download_debs
    build_root_disk
    build_initramfs
    echo "$sources" >built-from
fi
for version; do
    [[ -e k8s-$version.img ]] || build_kubernetes_disk "$version"
done
