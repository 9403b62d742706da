package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// TestSOPS_UsesGoogleTokenOfRun decrypts a file with the real sops program and a simulated Cloud KMS.
func TestSOPS_UsesGoogleTokenOfRun(t *testing.T) {
	t.Parallel()
	e := newSharedEnvironment(t)
	const encryptionToken = "token-for-encryption"
	var decryptCount atomic.Int64
	kms := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Plaintext, Ciphertext string }
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		_, isValid := e.Tokens.VerifyToken(identity.Access, token)
		switch err := json.NewDecoder(r.Body).Decode(&body); { // the simulated cipher is the identity function
		case err == nil && strings.HasSuffix(r.URL.Path, ":encrypt") && token == encryptionToken:
			_ = json.NewEncoder(w).Encode(map[string]string{"ciphertext": body.Plaintext})
		case err == nil && strings.HasSuffix(r.URL.Path, ":decrypt") && isValid:
			decryptCount.Add(1)
			_ = json.NewEncoder(w).Encode(map[string]string{"plaintext": body.Ciphertext})
		default:
			http.Error(w, "invalid request or token", http.StatusForbidden)
		}
	}))
	defer kms.Close()
	e.env = append(e.env, "SOPS_GCP_KMS_CLIENT_TYPE=rest", "SOPS_GCP_KMS_ENDPOINT="+kms.URL)
	e.canarySecrets = []string{"correct-horse-battery"}

	e.writeFile(t, "manifests/secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: correct-horse-battery}\n")
	encrypt := e.newCommand(t.Context(), filepath.Join(toolsDir, "sops"), "encrypt", "--in-place", "--encrypted-regex", "^stringData$",
		"--gcp-kms", "projects/shop/locations/global/keyRings/sops/cryptoKeys/sops", "manifests/secret.yaml")
	encrypt.Env = slices.Concat(e.env, []string{"GOOGLE_OAUTH_ACCESS_TOKEN=" + encryptionToken})
	if output, err := encrypt.CombinedOutput(); err != nil {
		t.Fatalf("sops encrypt: %v: %s", err, output)
	}

	assertContains(t, e.mustRunGkeup(t, "validate").Log, "the encrypted values were not validated")
	if actual := decryptCount.Load(); actual != 0 {
		t.Errorf("expected no request from validate, actual: %d", actual)
	}
	e.env = append(e.env, "GOOGLE_CREDENTIALS=not the credentials of the run")
	e.mustRunGkeup(t, "apply", "--release", "app")
	assertContains(t, e.mustRunKubectl(t, "get", "secret/db", "-o", "go-template={{base64decode .data.password}}"), "correct-horse-battery")
	e.assertNoOp(t, "apply", "--release", "app")
}
