package main

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

var entryPointNames = []string{"CLI", "Action", "Image"}

// timedCommand is a gkeup command that is measured through every entry point.
type timedCommand struct {
	title, command string
	// inputs are NAME=VALUE pairs with the action's input names.
	inputs []string
	// prepare, if set, runs before the measurement. manifests is the original content of the directory app.
	prepare func(e *benchmarkEnvironment, manifests string)
}

var (
	releaseInputs = []string{"release=app"}
	deployInputs  = []string{"release=app", "manifests=app"}

	timedCommands = []timedCommand{
		{title: "`validate`", command: "validate", inputs: []string{"manifests=app"}},
		{title: "`apply`, first", command: "apply", inputs: deployInputs},
		{title: "`apply`, no change", command: "apply", inputs: deployInputs},
		{title: "`plan`, one image", command: "plan", inputs: deployInputs, prepare: func(e *benchmarkEnvironment, manifests string) {
			e.writeManifests(changeOneImage(manifests))
		}},
		{title: "`plan`, read-only", command: "plan", inputs: append([]string{"kubeconfig=reader"}, deployInputs...)},
		{title: "`apply`, one image", command: "apply", inputs: deployInputs},
		{title: "`apply` with `only`", command: "apply", inputs: append([]string{"only=Deployment/app-0"}, deployInputs...),
			prepare: (*benchmarkEnvironment).writeManifests},
		{title: "`list`", command: "list"},
		{title: "`history`", command: "history", inputs: releaseInputs},
		{title: "`status`", command: "status", inputs: releaseInputs},
		{title: "`rollback`", command: "rollback", inputs: releaseInputs},
		{title: "`export`", command: "export", inputs: []string{"cluster_name=bench", "location=us-central1-a"}},
		{title: "`destroy`", command: "destroy", inputs: releaseInputs},
		{title: "`sweep`", command: "sweep", prepare: func(e *benchmarkEnvironment, _ string) {
			e.runScript(gkeupApply + " --ttl 1s")
			time.Sleep(2 * time.Second)
		}},
	}
)

func (c timedCommand) getScenario(count int) string { return c.title + ", " + formatObjectCount(count) }

// formatArgs returns the command as CLI arguments.
func (c timedCommand) formatArgs() string {
	args := []string{c.command}
	for _, input := range c.inputs {
		args = append(args, "--"+strings.ReplaceAll(input, "_", "-"))
	}
	return strings.Join(args, " ")
}

// formatEnv returns the command as the action's environment variables.
func (c timedCommand) formatEnv() string {
	variables := []string{"INPUT_COMMAND=" + c.command}
	for _, input := range c.inputs {
		name, value, _ := strings.Cut(input, "=")
		variables = append(variables, "INPUT_"+strings.ToUpper(name)+"="+value)
	}
	return strings.Join(variables, " ")
}

// getCommandSizes returns the object counts of a usual release and of one ten times as large.
func getCommandSizes() [2]int { return [2]int{*objectCount / 10, *objectCount} }

func listCommandSuites() (suites []suite) {
	for sizeIndex, count := range getCommandSizes() {
		for _, entryPoint := range entryPointNames {
			suites = append(suites, suite{
				name: []string{"commands/", "commands-10x/"}[sizeIndex] + strings.ToLower(entryPoint),
				run:  func(e *benchmarkEnvironment) { measureCommands(e, entryPoint, count) },
			})
		}
	}
	return suites
}

func measureCommands(e *benchmarkEnvironment, entryPoint string, count int) {
	formatScript := func(c timedCommand) string { return "gkeup " + c.formatArgs() }
	switch entryPoint {
	case "Action":
		defer publishAction(e).Close()
		formatScript = func(c timedCommand) string { return c.formatEnv() + " node action/main.js" }
	case "Image":
		runContainer := createContainer(e)
		formatScript = func(c timedCommand) string { return runContainer + " " + c.formatArgs() }
	}
	manifests := generateManifests(count, 1)
	e.startCluster()
	e.writeReaderKubeconfig()
	e.writeManifests(manifests)
	for _, command := range timedCommands {
		if command.prepare != nil {
			command.prepare(e, manifests)
		}
		e.measureScript(command.getScenario(count), entryPoint, formatScript(command))
	}
}

// publishAction copies the action to e.Dir, with a release that the returned server serves on loopback.
// Every run downloads the binary and verifies it, as the first step of a job does.
func publishAction(e *benchmarkEnvironment) *http.Server {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	panicOnError(os.CopyFS(filepath.Join(e.Dir, "action"), os.DirFS(filepath.Join(repoDir, "action"))))
	e.writeFile("action/release.json", fmt.Sprintf(`{"url": "http://%s", "sha256": {"gkeup-%s-%s": "%x"}}`,
		listener.Addr(), runtime.GOOS, runtime.GOARCH, sha256.Sum256(must(os.ReadFile(binaryPath)))))
	return web.StartServer(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, binaryPath) }))
}

// createContainer creates a container that has only the binary, and returns the command that runs it.
// The host's libraries are mounted, because make build links the C library dynamically.
func createContainer(e *benchmarkEnvironment) string {
	buildah := fmt.Sprintf("buildah --root %[1]s/buildah --runroot %[1]s/buildah-run --storage-driver vfs ", e.Dir)
	e.runScript(buildah + "from --name gkeup scratch; " + buildah + "copy gkeup " + binaryPath + " /gkeup")
	args := []string{buildah + "run --isolation chroot --network=host --workingdir", e.Dir}
	mounts := must(filepath.Glob("/lib*"))
	for _, path := range append(mounts, e.Dir+"/app", e.Dir+"/kubeconfig", e.Dir+"/reader", e.GetRootCAPath()) {
		args = append(args, "-v", path+":"+path+":ro")
	}
	for _, variable := range slices.Concat(e.GetEnv(e.user), []string{"KUBECONFIG=" + e.Dir + "/kubeconfig"}) {
		args = append(args, "--env", "'"+variable+"'")
	}
	return strings.Join(append(args, "gkeup -- /gkeup"), " ")
}
