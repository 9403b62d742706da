package gke

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/auth"
	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
)

// AccessSecret returns the payload of reference, projects/PROJECT[/locations/LOCATION]/secrets/SECRET[/versions/VERSION].
// The default version is "latest". variable names the secret in errors, which never contain the payload.
func (c *Client) AccessSecret(ctx context.Context, variable, reference string) ([]byte, error) {
	if parseResourceName(reference)["versions"] == "" {
		reference += "/versions/latest"
	}
	action := fmt.Sprintf("read the secret %s from %s", variable, reference)
	response, err := client.Get[struct {
		Payload struct {
			Data       []byte
			DataCrc32c *int64 `json:",string"`
		}
	}](ctx, c.Client, getSecretAPI(reference), reference+":access")
	if err != nil {
		return nil, wrapSecretError(action, reference, err)
	}
	payload := response.Payload
	if payload.DataCrc32c == nil || *payload.DataCrc32c != int64(crc32.Checksum(payload.Data, crc32.MakeTable(crc32.Castagnoli))) {
		return nil, &report.Failure{Reason: report.Errored, Message: "cannot " + action + ": the response does not match its CRC32C checksum", Hint: "run again"}
	}
	return payload.Data, nil
}

// parseResourceName returns the IDs in name by collection, such as "projects".
func parseResourceName(name string) map[string]string {
	ids := map[string]string{}
	for pair := range slices.Chunk(strings.Split(name, "/"), 2) {
		ids[pair[0]] = pair[len(pair)-1]
	}
	return ids
}

// getSecretAPI returns the API that serves reference. A regional secret exists only at the endpoint of its location.
func getSecretAPI(reference string) client.API {
	api := client.SecretManager
	if location := parseResourceName(reference)["locations"]; location != "" {
		api.Name += "." + location + ".rep"
	}
	return api
}

// wrapSecretError is client.WrapRequestError with the hints for Secret Manager.
func wrapSecretError(action, reference string, err error) error {
	ids, response := parseResourceName(reference), client.GetErrorResponse(err)
	secretArgs := ids["secrets"] + " --project " + ids["projects"]
	if ids["locations"] != "" {
		secretArgs += " --location " + ids["locations"]
	}
	var hint string
	switch {
	case strings.Contains(response.Message, "secretmanager.versions.access"):
		hint = "check the name, and grant access: gcloud secrets add-iam-policy-binding " + secretArgs + " --member CALLER --role roles/secretmanager.secretAccessor" + auth.IAMPropagationNote
	case response.Code == http.StatusNotFound && ids["versions"] == "latest":
		hint = "check the name, or create the secret: gcloud secrets create " + secretArgs + " --data-file FILE"
	case response.Code == http.StatusNotFound, response.Code == http.StatusBadRequest:
		hint = "use an enabled version: gcloud secrets versions list " + secretArgs
	default:
		return client.WrapRequestError(report.Ref{}, action, err)
	}
	return &report.Failure{Reason: report.Rejected, Message: "cannot " + action + ": " + response.Message, Hint: hint}
}
