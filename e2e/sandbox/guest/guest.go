// Package guest runs a real node in a QEMU guest: the kubelet, containerd, runc and kube-proxy. It needs the files that
// scripts/node-guest.sh builds, and a network namespace with only loopback, because QEMU forwards whatever the guest sends.
package guest

import (
	"context"
	_ "embed" // for the scripts that run in the guest
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gkeup/gkeup/e2e/sandbox/controlplane"
	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

// The node's identity and ports. The ports are fixed, because the network namespace has no other user.
const (
	NodeName = "guest"
	// NodeIP is the address that QEMU's user-mode network assigns. From the guest, gatewayIP is the host's loopback.
	NodeIP    = "10.0.2.15"
	gatewayIP = "10.0.2.2"
	// KubeletAddress and one node port for each scenario that needs one are forwarded to the same ports of the guest.
	KubeletAddress   = "127.0.0.1:10250"
	nodePortForwards = "hostfwd=tcp:127.0.0.1:30080-:30080,hostfwd=tcp:127.0.0.1:30081-:30081"
	// start.sh has the port of registryAddress.
	apiServerAddress = "127.0.0.1:16443"
	registryAddress  = "127.0.0.1:15000"

	bootTimeout = 10 * time.Minute
)

//go:embed start.sh
var startScript []byte

// Start boots the guest whose files are in imageDir, and returns when its node can run pods. The guest
// stops when ctx ends or this process exits. workDir receives its configuration and console.log.
func Start(ctx context.Context, plane *controlplane.ControlPlane, imageDir, workDir string) error {
	if err := checkNetworkNamespace(); err != nil {
		return err
	}
	if err := errors.Join(serveImages(ctx, imageDir), forwardAPIServer(ctx, plane.Address)); err != nil {
		return err
	}
	// The API server's certificate names 127.0.0.1, which start.sh passes as the server name.
	kubeconfig := controlplane.NewKubeconfig("https://"+gatewayIP+":16443", plane.Admin.CAData, plane.Admin.BearerToken, "default")
	configPath, consolePath := filepath.Join(workDir, "node.tar"), filepath.Join(workDir, "console.log")
	if err := os.WriteFile(configPath, createArchive(map[string][]byte{"start.sh": startScript, "kubeconfig": kubeconfig}), 0o600); err != nil {
		return err
	}
	qemu := exec.Command("qemu-system-x86_64", "-cpu", "qemu64", "-smp", "2", "-m", "3072", "-no-reboot", "-snapshot",
		"-display", "none", "-serial", "file:"+consolePath,
		"-kernel", filepath.Join(imageDir, "vmlinuz"), "-initrd", filepath.Join(imageDir, "initrd.img"),
		"-append", "root=/dev/vda rw init=/init console=ttyS0 quiet panic=-1 mitigations=off net.ifnames=0",
		"-drive", "format=raw,if=virtio,cache=unsafe,file="+filepath.Join(imageDir, "disk.img"), "-drive", "format=raw,if=virtio,file="+configPath,
		"-device", "virtio-rng-pci",
		"-nic", fmt.Sprintf("user,model=virtio-net-pci,hostfwd=tcp:%s-:10250,%s", KubeletAddress, nodePortForwards))
	qemu.Stderr = os.Stderr
	process, err := controlplane.StartProcess(qemu)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, process.Stop)
	if err := waitForNode(ctx, plane); err != nil {
		console, _ := os.ReadFile(consolePath)
		return fmt.Errorf("wait for the node %s: %w\n%s", NodeName, err, console[max(0, len(console)-4000):])
	}
	return nil
}

func checkNetworkNamespace() error {
	interfaces, err := net.Interfaces()
	for _, device := range interfaces {
		if device.Flags&net.FlagUp != 0 && device.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the network interface %s is up, expected only loopback; run make node", device.Name)
		}
	}
	return err
}

// forwardAPIServer makes target, the API server's own loopback address, reachable through the guest's gateway.
func forwardAPIServer(ctx context.Context, target string) error {
	listener, err := net.Listen("tcp", apiServerAddress)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go web.ForwardConnection(conn, target)
		}
	}()
	return nil
}

// waitForNode also removes the taint of a new node, because the sandbox runs no node lifecycle controller.
func waitForNode(ctx context.Context, plane *controlplane.ControlPlane) error {
	nodes := plane.Clients.Core.Nodes()
	return wait.PollUntilContextTimeout(ctx, time.Second, bootTimeout, true, func(ctx context.Context) (bool, error) {
		node, err := nodes.Get(ctx, NodeName, metav1.GetOptions{})
		isReady := err == nil && slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
			return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
		})
		if !isReady {
			return false, nil
		}
		node.Spec.Taints = nil
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err == nil, nil
	})
}
