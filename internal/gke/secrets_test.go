package gke

import (
	"testing"

	"github.com/gkeup/gkeup/internal/gke/googleauth"
)

func TestGetSecretAPI_SelectsTheEndpointOfTheLocation(t *testing.T) {
	for reference, expected := range map[string]string{
		"projects/acme/secrets/locations/versions/1":       "https://secretmanager.googleapis.com/",
		"projects/acme/locations/europe-west3/secrets/key": "https://secretmanager.europe-west3.rep.googleapis.com/",
	} {
		actual, err := googleauth.GetEndpoint(func(string) string { return "" }, getSecretAPI(reference).name)
		if err != nil || actual.String() != expected {
			t.Errorf("%s: expected %s, actual %v, error %v", reference, expected, actual, err)
		}
	}
}
