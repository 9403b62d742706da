package controlplane

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// supervisorScript runs its arguments until they exit or its stdin is closed. The kernel closes that pipe
// when the sandbox exits, even by SIGKILL, so no server is orphaned.
const supervisorScript = `exec 3<&0
"$@" & server=$!
(read -r _ <&3; kill -9 $server) & watcher=$!
wait $server; kill $watcher; wait`

// Process is a child process that exits when this process does.
type Process struct {
	stdin  io.Closer
	exited chan struct{}
}

// RemoveOnExit deletes dir when the returned Process is stopped or this process dies.
func RemoveOnExit(dir string) (*Process, error) {
	return startSupervisedProcess(exec.Command("sh", "-c", `read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }`, dir))
}

// StartProcess runs the program of cmd, with its directory, environment and output, until the Process is stopped or this process dies.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	supervisor := exec.Command("sh", append([]string{"-c", supervisorScript, "sh", cmd.Path}, cmd.Args[1:]...)...)
	supervisor.Dir, supervisor.Env, supervisor.Stdout, supervisor.Stderr = cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr
	return startSupervisedProcess(supervisor)
}

func startSupervisedProcess(cmd *exec.Cmd) (*Process, error) {
	// A separate process group keeps SIGINT from a terminal away from the child.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{stdin, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The exit code is the supervisor's, not the server's.
		close(p.exited)
	}()
	return p, nil
}

// Stop terminates the child and waits for it. It is a no-op on a nil Process.
func (p *Process) Stop() {
	if p != nil {
		p.stdin.Close()
		<-p.exited
	}
}

func (p *ControlPlane) startServer(program string, args ...string) (*Process, error) {
	path := filepath.Join(p.config.ToolsDir, program)
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("%w; run scripts/tools.sh kubernetes", err)
	}
	log, err := os.OpenFile(p.getPath(program+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.config.Dir, log, log
	// GOGC=300 trades memory for CPU time.
	cmd.Env = []string{"GOGC=300", "SSL_CERT_FILE=" + p.config.RootCAPath}
	return StartProcess(cmd)
}
