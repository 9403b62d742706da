#!/bin/sh
# Builds the QEMU guest of `make node` in .tools/guest, and skips one that is already built. Needs root, Debian and micromamba or conda.
#
#   disk.img, vmlinuz, initrd.img   Debian with containerd, runc, the kubelet and kube-proxy
#   busybox                         the one program of the test images
set -eu

DEBIAN_RELEASE=bookworm
GUEST_PACKAGES=linux-image-cloud-amd64,containerd,runc,containernetworking-plugins,iptables,iproute2,kmod,conntrack,busybox-static

scripts=$(cd "$(dirname "$0")" && pwd)
guest=$scripts/../.tools/guest
kubernetes=$(sed -n 's/^KUBERNETES=//p' "$scripts/tools.sh")
conda=$(command -v micromamba || command -v conda || true)
pins="$DEBIAN_RELEASE $GUEST_PACKAGES $kubernetes"

exit_with_error() {
	echo "node-guest.sh: $*" >&2
	exit 1
}

[ "$(id -u)" = 0 ] || exit_with_error "debootstrap and the network namespace need root"
if ! command -v qemu-system-x86_64 >/dev/null || ! command -v debootstrap >/dev/null; then
	apt-get update -qq
	apt-get install --yes -qq --no-install-recommends qemu-system-x86 debootstrap e2fsprogs iproute2
fi
[ "$(cat "$guest.pins" 2>/dev/null)" != "$pins" ] || exit 0
[ -n "$conda" ] || exit_with_error "the kubelet comes from conda-forge; install micromamba or conda"

echo "Building the guest ($DEBIAN_RELEASE, Kubernetes $kubernetes) in .tools" >&2
rm -rf "$guest"
mkdir -p "$guest"
root=$guest/root
"$conda" create --yes --quiet --prefix "$guest/conda" --override-channels --channel conda-forge "kubernetes-node=$kubernetes" >&2
# In its own mount namespace, an interrupted debootstrap leaves no mount below $root.
unshare --mount debootstrap --arch=amd64 --variant=minbase --include="$GUEST_PACKAGES" "$DEBIAN_RELEASE" "$root" >&2
cp "$guest/conda/bin/kubelet" "$guest/conda/bin/kube-proxy" "$root/usr/local/bin/"

# The second disk is a tar archive with the node's configuration and start script.
printf '#!/bin/sh\nmkdir /node && tar -xf /dev/vdb -C /node && exec sh /node/start.sh\n' >"$root/init"
chmod +x "$root/init"

cp "$root"/boot/vmlinuz-* "$guest/vmlinuz"
cp "$root"/boot/initrd.img-* "$guest/initrd.img"
cp "$root/bin/busybox" "$guest/busybox"
rm -rf "$root/var/cache/apt" "${root:?}/boot"
mke2fs -q -t ext4 -d "$root" "$guest/disk.img" 8G
rm -rf "$root" "$guest/conda"
echo "$pins" >"$guest.pins"
