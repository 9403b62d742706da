package gkeapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

type fakeMachines struct{}

func (fakeMachines) GetAddresses() Addresses   { return Addresses{} }
func (fakeMachines) ApplyConfig(MachineConfig) {}
func (fakeMachines) StartControlPlane()        {}
func (fakeMachines) DeleteMachines()           {}

type exchange struct {
	Method, Path      string
	Status            int
	Request, Response jsonObject
}

// TestRecordings replays recorded traffic. Each request must get the recorded status code, and each field
// of a create request must have its recorded value in every later response.
func TestRecordings(t *testing.T) {
	files, _ := filepath.Glob("../../../../shared/gke-recordings/*/exchanges.json")
	if len(files) == 0 {
		t.Skip("the recordings are not in ../shared")
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			var exchanges []exchange
			data, err := os.ReadFile(file)
			if err := cmp.Or(err, json.Unmarshal(data, &exchanges)); err != nil {
				t.Fatal(err)
			}
			replayExchanges(t, exchanges)
		})
	}
}

func replayExchanges(t *testing.T, exchanges []exchange) {
	api := New(identity.NewIssuer(), func(Name) (Machines, error) { return fakeMachines{}, nil })
	defer api.Close()
	call := func(method, path string, request jsonObject) (response jsonObject, err error) {
		defer api.FinishOperations()
		api.withLock(func() {
			response, err = api.routeRequest(identity.User{}, method, &url.URL{Path: path}, []byte(encodeJSON(request)))
		})
		return response, err
	}
	putReferencedResources(t, api, exchanges)
	created := map[string]jsonObject{}
	for _, e := range exchanges {
		// The recorded 403s are about tag keys, which the simulator does not have.
		if strings.Contains(e.Path, "/operations/") || e.Status == http.StatusForbidden {
			continue
		}
		if path, _, isMethod := strings.Cut(e.Path, ":"); isMethod {
			live, _ := call(http.MethodGet, path, nil)
			for _, versionPath := range []string{"labelFingerprint", "maintenancePolicy.resourceVersion"} {
				if hasValue(e.Request, versionPath) {
					setValue(e.Request, versionPath, getValue(live, versionPath))
				}
			}
		}
		response, err := call(e.Method, e.Path, e.Request)
		actual := &apiError{code: http.StatusOK}
		if errors.As(err, &actual); actual.code != e.Status {
			t.Fatalf("%s %s: status %d (%v), expected the recorded %d", e.Method, e.Path, actual.code, err, e.Status)
		}
		for _, kind := range []string{"cluster", "nodePool"} {
			if sent := getTyped[jsonObject](e.Request, kind); sent != nil {
				created[e.Path+"/"+getString(sent, "name")] = sent
			}
		}
		if e.Method == http.MethodGet && err == nil {
			assertFieldsEqual(t, "", created[e.Path], response, e.Response)
		}
	}
}

// putReferencedResources creates the networks, subnets, ranges and service accounts that the recorded requests name.
// The recordings do not contain the Compute Engine and IAM calls that created them.
func putReferencedResources(t *testing.T, api *API, exchanges []exchange) {
	var ranges []jsonObject
	var requests string
	for _, e := range exchanges {
		policy := getTyped[jsonObject](e.Request, "cluster.ipAllocationPolicy")
		for _, name := range append(getList[string](e.Request, "update.additionalPodRangesConfig.podRangeNames"), getString(policy, "clusterSecondaryRangeName"), getString(policy, "servicesSecondaryRangeName")) {
			ranges = append(ranges, jsonObject{"rangeName": name})
		}
		requests += encodeJSON(e.Request)
	}
	put := func(path string, resource jsonObject) {
		if err := api.PutResource(path, encodeJSON(resource)); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range regexp.MustCompile(`projects/[^"]+/(sub)?networks/[^"]+`).FindAllString(requests, -1) {
		put(path, jsonObject{"autoCreateSubnetworks": true, "secondaryIpRanges": ranges})
	}
	for _, email := range regexp.MustCompile(`[^"]+@[^"]+\.gserviceaccount\.com`).FindAllString(requests, -1) {
		put("projects/example-project/serviceAccounts/"+email, jsonObject{})
	}
}

func assertFieldsEqual(t *testing.T, prefix string, requested, actual, expected jsonObject) {
	for name, value := range requested {
		if message, ok := value.(jsonObject); ok {
			assertFieldsEqual(t, prefix+name+".", message, getTyped[jsonObject](actual, name), getTyped[jsonObject](expected, name))
			continue
		}
		// Generated subnet names, and ranges allocated for a prefix length, differ between runs.
		if strings.HasSuffix(getString(actual, name), "-pe-subnet") && strings.HasSuffix(getString(expected, name), "-pe-subnet") {
			continue
		}
		if size, _ := value.(string); strings.HasPrefix(size, "/") && strings.HasSuffix(getString(actual, name), size) {
			continue
		}
		// The available patch versions change weekly.
		if name == "initialClusterVersion" && getMinorVersion(getString(actual, name)) == getMinorVersion(getString(expected, name)) {
			continue
		}
		if g, w := encodeUnordered(actual[name]), encodeUnordered(expected[name]); g != w {
			t.Errorf("%s%s is %s, expected the recorded %s", prefix, name, g, w)
		}
	}
}

func encodeUnordered(value any) string {
	items, isList := value.([]any)
	if !isList {
		return encodeJSON(value)
	}
	return encodeJSON(slices.SortedFunc(slices.Values(items), func(a, b any) int { return strings.Compare(encodeJSON(a), encodeJSON(b)) }))
}
