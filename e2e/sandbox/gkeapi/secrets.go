package gkeapi

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"strconv"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// SecretVersion is a version of a secret in Secret Manager.
type SecretVersion struct {
	Data       []byte
	IsDisabled bool
	// IsCorrupted makes the response's checksum differ from that of Data.
	IsCorrupted bool
}

var secretPathPattern = regexp.MustCompile(`^(projects/[^/]+(?:/locations/[^/]+)?/secrets(?:/[^/]+)?)(?:/versions/([^/]+))?$`)

// serveSecrets serves the creation of a secret and of its versions, for gcloud, and access to a version.
func (a *API) serveSecrets(r resourceRequest) (jsonObject, error) {
	switch match := secretPathPattern.FindStringSubmatch(r.path); {
	case match == nil:
	case r.verb == "access" && r.method == http.MethodGet:
		return a.accessSecretVersion(r.user, match[1], match[2])
	case r.verb == "addVersion":
		var body struct{ Payload struct{ Data []byte } }
		err := json.Unmarshal(r.body, &body)
		a.secrets[r.path] = append(a.secrets[r.path], SecretVersion{Data: body.Payload.Data})
		return jsonObject{"name": fmt.Sprintf("%s/versions/%d", r.path, len(a.secrets[r.path])), "clientSpecifiedPayloadChecksum": true}, err
	case r.method == http.MethodPost:
		return jsonObject{"name": r.path + "/" + r.query.Get("secretId")}, nil
	}
	return nil, errMethodNotFound
}

// AddSecretVersion appends version to the secret at path, "projects/P/secrets/S". Versions are numbered from 1.
func (a *API) AddSecretVersion(path string, version SecretVersion) {
	a.withLock(func() { a.secrets[path] = append(a.secrets[path], version) })
}

// accessSecretVersion implements secrets.versions.access. versionID is a number or "latest".
func (a *API) accessSecretVersion(user identity.User, path, versionID string) (jsonObject, error) {
	versions := a.secrets[path]
	number, _ := strconv.Atoi(versionID)
	if versionID == "latest" {
		number = len(versions)
	}
	name := fmt.Sprintf("%s/versions/%d", path, number)
	switch {
	case !a.tokens.HasPermission(user, "secretmanager.versions.access"):
		return nil, newForbiddenError("Permission 'secretmanager.versions.access' denied for resource '%s/versions/%s' (or it may not exist).", path, versionID)
	case versions == nil:
		return nil, newNotFoundError("Secret [%s] not found or has no versions.", path)
	case number < 1 || number > len(versions):
		return nil, newNotFoundError("Secret Version [%s/versions/%s] not found.", path, versionID)
	case versions[number-1].IsDisabled:
		return nil, newPreconditionError("Secret Version [%s] is in DISABLED state.", name)
	}
	version := versions[number-1]
	checksum := crc32.Checksum(version.Data, crc32.MakeTable(crc32.Castagnoli))
	if version.IsCorrupted {
		checksum++
	}
	return jsonObject{"name": name, "payload": jsonObject{"data": base64.StdEncoding.EncodeToString(version.Data), "dataCrc32c": fmt.Sprint(checksum)}}, nil
}
