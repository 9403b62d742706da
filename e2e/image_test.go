//go:build image

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// goImageDockerfile replaces the golang image, so that nothing is pulled. The host's toolchain and caches are mounted into it.
const goImageDockerfile = `FROM scratch
COPY roots.pem /etc/ssl/certs/ca-certificates.crt
ENV GOMODCACHE=/host/modules GOCACHE=/host/cache GOPROXY=off
WORKDIR /tmp
`

// containerImage is gkeup's image in a temporary buildah storage directory.
type containerImage struct {
	storageDir string
	config     struct{ Entrypoint []string }
}

func (i *containerImage) runBuildah(args ...string) (string, error) {
	global := []string{"--root", filepath.Join(i.storageDir, "root"), "--runroot", filepath.Join(i.storageDir, "run"), "--storage-driver", "vfs"}
	cmd := exec.Command("buildah", append(global, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + i.storageDir, "TMPDIR=" + i.storageDir}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (i *containerImage) mustRunBuildah(t *testing.T, args ...string) string {
	t.Helper()
	out, err := i.runBuildah(args...)
	if err != nil {
		t.Fatalf("buildah %v: %v\n%s", args, err, out)
	}
	return out
}

func buildImage(t *testing.T, e *testEnvironment) *containerImage {
	i := &containerImage{storageDir: t.TempDir()}
	build := func(args ...string) {
		i.mustRunBuildah(t, append([]string{"build", "--isolation", "chroot", "--network=host", "--pull-never"}, args...)...)
	}
	goEnv := func(name string) string {
		return strings.TrimSpace(string(must(exec.Command("go", "env", name).Output())(t)))
	}
	e.writeFile(t, "base/Dockerfile", goImageDockerfile)
	e.writeFile(t, "base/roots.pem", readFile(t, e.GetRootCAPath()))
	build("-t", "localhost/go", filepath.Join(e.dir, "base"))
	build("-t", "localhost/gkeup", "--build-arg", "GO_IMAGE=localhost/go", "--build-arg", "VERSION=v1.2.3",
		"-v", goEnv("GOROOT")+":/usr/local/go:ro", "-v", goEnv("GOMODCACHE")+":/host/modules:ro", "-v", goEnv("GOCACHE")+":/host/cache", repoDir)
	i.mustRunBuildah(t, "from", "--pull-never", "--name", "gkeup", "localhost/gkeup")

	var inspected struct {
		OCIv1 struct{ Config json.RawMessage }
	}
	if err := json.Unmarshal([]byte(i.mustRunBuildah(t, "inspect", "gkeup")), &inspected); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(inspected.OCIv1.Config, &i.config); err != nil {
		t.Fatal(err)
	}
	return i
}

// runContainer is equivalent to docker run with e.dir mounted at /src. Only the image's own root certificates are trusted.
func (i *containerImage) runContainer(e *testEnvironment, env []string, args ...string) (string, error) {
	options := []string{"run", "--isolation", "chroot", "--network=host", "-v", e.dir + ":/src"}
	for _, variable := range slices.Concat(e.GetEnv(e.user), env) {
		if !strings.HasPrefix(variable, "SSL_CERT_FILE=") {
			options = append(options, "--env", variable)
		}
	}
	return i.runBuildah(slices.Concat(options, []string{"gkeup", "--"}, i.config.Entrypoint, args)...)
}

func TestImage(t *testing.T) {
	e := newTestEnvironment(newSandbox(t), t.TempDir())
	if err := os.CopyFS(filepath.Join(e.dir, "manifests"), os.DirFS(filepath.Join(repoDir, "manifests"))); err != nil {
		t.Fatal(err)
	}
	e.writeChartRelease(t)
	i := buildImage(t, e)
	assertOutput := func(expected string, env []string, args ...string) {
		t.Helper()
		started := time.Now()
		out, err := i.runContainer(e, env, args...)
		if t.Logf("%v took %s", args, time.Since(started).Round(time.Millisecond)); err != nil {
			t.Fatalf("%v %v: %v\n%s", env, args, err, out)
		}
		assertContains(t, out, expected)
	}
	assertOutput("gkeup version v1.2.3", nil, "--version")
	assertOutput("\nlb_ip=127.", nil, "apply")
	e.writeFile(t, ".kubeconfig", string(must(e.GetCluster("demo"))(t).NewKubeconfig(e.user, "default")))
	assertContains(t, e.mustRunKubectl(t, "get", "configmap/greeter", "-o", "jsonpath={.data.greeting}"), "HELLO")

	// As a docker:// step: inputs are variables, and outputs go to a mounted file.
	assertOutput("::group::", []string{"INPUT_COMMAND=apply", "GITHUB_ACTIONS=true", "GITHUB_OUTPUT=/src/output"})
	assertContains(t, readFile(t, filepath.Join(e.dir, "output")), "\nfalse\n", "\n127.")

	e.writeFile(t, "large.yaml", generateThousandObjects())
	large := []string{"apply", "-f", "manifests/cluster.yaml", "-f", "large.yaml", "--release", "large"}
	assertOutput("changed=true", nil, large...)
	for range 3 {
		assertOutput("changed=false", nil, large...)
	}

	// The credentials file of google-github-actions/auth, whose token service is reached over TLS.
	e.writeFile(t, "credentials.json", `{"type": "external_account", "audience": "//iam.googleapis.com/`+identity.Provider+`",
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "token_url": "https://sts.googleapis.com/v1/token",
		"credential_source": {"url": "`+e.URL+`/oidc?audience=https://iam.googleapis.com/`+identity.Provider+`",
			"headers": {"Authorization": "Bearer `+e.Tokens.IssueToken(identity.Runner, e.user)+`"}, "format": {"type": "json", "subject_token_field_name": "value"}}}`)
	gateway := e.GetEnv(e.user)[slices.IndexFunc(e.GetEnv(e.user), func(variable string) bool { return strings.Contains(variable, "_CONNECTGATEWAY=") })]
	secureSTS := strings.NewReplacer("_CONNECTGATEWAY=", "_STS=", "/gateway/", "/sts/").Replace(gateway)
	assertOutput("No changes.", []string{"CLOUDSDK_AUTH_ACCESS_TOKEN=", "GOOGLE_APPLICATION_CREDENTIALS=/src/credentials.json", secureSTS}, "plan")
	assertContains(t, strings.Join(e.Tokens.ListExchanges(e.user.Owner), " "), "oidc sts")

	e.writeFile(t, "kubeconfig", `{current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}], clusters: [{name: c, cluster: {server: "https`+strings.TrimPrefix(e.URL, "http")+`"}}],
		users: [{name: c, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: gke-gcloud-auth-plugin}}}]}`)
	out, _ := i.runContainer(e, nil, "plan", "-f", "manifests/app.yaml", "--kubeconfig", "kubeconfig")
	assertContains(t, out, "gke-gcloud-auth-plugin, which is not installed", "give cluster_name and location")

	assertOutput("Cluster/demo: deleted", nil, "destroy", "--allow-delete", "Cluster/demo")
}
