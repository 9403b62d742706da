package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	tokenCommand        = "token"
	authConfigFile      = "auth.json"
	accessTokenVariable = "CLOUDSDK_AUTH_ACCESS_TOKEN"
)

// googlePrefixes are the prefixes of the variables that select credentials. A step may set them for itself only.
var googlePrefixes = []string{"CLOUDSDK_", "GOOGLE_"}

// authConfig holds the Google authentication settings of a run, for the post step and the credential plugin.
// It is a separate file, because `kubectl config view` prints the arguments and variables of a plugin.
type authConfig struct {
	Provider       string            `json:"provider"`
	ServiceAccount string            `json:"serviceAccount"`
	Variables      map[string]string `json:"variables"`
	// WorkingDirectory is the base of relative paths in Variables.
	WorkingDirectory string `json:"workingDirectory"`
}

// writeAuthConfig writes the run's authConfig to the state directory, and returns its path.
func (r *invocation) writeAuthConfig() (string, error) {
	directory, err := r.createStateDirectory()
	if err != nil {
		return "", err
	}
	workingDirectory, directoryErr := os.Getwd()
	data, jsonErr := json.Marshal(authConfig{
		Provider: r.Credentials.WorkloadIdentityProvider, ServiceAccount: r.Credentials.ServiceAccount,
		Variables: r.process.listVariables(googlePrefixes...), WorkingDirectory: workingDirectory,
	})
	path := filepath.Join(directory, authConfigFile)
	return path, errors.Join(directoryErr, jsonErr, os.WriteFile(path, data, 0o600))
}

// readAuthConfig reads the file at path, and changes to its WorkingDirectory.
func readAuthConfig(path string) (saved authConfig, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return saved, err
	}
	if err := json.Unmarshal(data, &saved); err != nil {
		return saved, fmt.Errorf("decoding %s: %w", path, err)
	}
	_ = os.Chdir(saved.WorkingDirectory) // if the directory was removed, reading a relative path returns an error
	return saved, nil
}

// newCredentials returns the saved credentials. A Google variable that a later step set for process has no effect.
func (a authConfig) newCredentials(process Process) gke.Credentials {
	currentVariables := process.listVariables(googlePrefixes...)
	return gke.Credentials{WorkloadIdentityProvider: a.Provider, ServiceAccount: a.ServiceAccount, Getenv: func(name string) string {
		if value, isSaved := a.Variables[name]; isSaved || currentVariables[name] != "" {
			return value
		}
		return process.getEnv(name)
	}}
}

// printToken is the kubeconfig's credential plugin.
func printToken(ctx context.Context, process Process, authConfigPath string) error {
	saved, err := readAuthConfig(authConfigPath)
	if err != nil {
		return err
	}
	client, err := gke.NewClient(saved.newCredentials(process), report.NewReporter())
	if err != nil {
		return err
	}
	token, expiry, err := client.GetToken(ctx)
	if err != nil {
		return err
	}
	status := &clientauth.ExecCredentialStatus{Token: token}
	if !expiry.IsZero() {
		status.ExpirationTimestamp = &metav1.Time{Time: expiry}
	}
	return json.NewEncoder(process.Stdout).Encode(clientauth.ExecCredential{
		APIVersion: clientauth.SchemeGroupVersion.String(), Kind: "ExecCredential",
		Status: status,
	})
}
