# Process 1 of the guest. The directory /node has this file and the kubeconfig.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

for mount in proc:/proc sysfs:/sys cgroup2:/sys/fs/cgroup devpts:/dev/pts tmpfs:/dev/shm; do
	mkdir -p "${mount#*:}"
	mountpoint -q "${mount#*:}" || mount -t "${mount%:*}" none "${mount#*:}"
done
mount --make-rshared /
modprobe -a overlay br_netfilter nf_conntrack virtio_net
hostname guest
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
echo 1 >/proc/sys/net/ipv4/ip_forward
: >/etc/resolv.conf
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2

sed -i 's/^\( *\)server: .*/&\n\1tls-server-name: 127.0.0.1/' /node/kubeconfig
mkdir -p /etc/cni/net.d /etc/containerd/certs.d/docker.io
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "198.18.0.0/24"}}]}
END
# containerd 1.6 discards a file that has no host table.
cat >/etc/containerd/certs.d/docker.io/hosts.toml <<END
server = "http://10.0.2.2:15000"
[host."http://10.0.2.2:15000"]
capabilities = ["pull", "resolve"]
END
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"
END
cat >/node/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
clusterDNS: [127.96.0.10]
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END

containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
kube-proxy --kubeconfig /node/kubeconfig --conntrack-max-per-core 0 &
exec kubelet --config /node/kubelet.yaml --kubeconfig /node/kubeconfig --node-ip 10.0.2.15 --housekeeping-interval 1m
