package gke

import (
	"testing"

	"github.com/gkeup/gkeup/internal/google/auth"
)

func TestGetSecretAPI_SelectsTheEndpointOfTheLocation(t *testing.T) {
	for reference, expected := range map[string]string{
		"projects/acme/secrets/locations/versions/1":       "https://secretmanager.googleapis.com/",
		"projects/acme/locations/europe-west3/secrets/key": "https://secretmanager.europe-west3.rep.googleapis.com/",
	} {
		actual, err := auth.GetEndpoint(func(string) string { return "" }, getSecretAPI(reference).Name)
		if err != nil || actual.String() != expected {
			t.Errorf("%s: expected %s, actual %v, error %v", reference, expected, actual, err)
		}
	}
}
