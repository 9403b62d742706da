package gkeapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// unsimulatedFields are the recorded response fields that are generated, or that gkeup cannot declare and the simulator omits.
var unsimulatedFields = strings.Fields(`id uniqueId oauth2ClientId etag fingerprint labelFingerprint address gatewayAddress selfLinkWithId subnetworks
	creationTimestamp creationTime createTime updateTime satisfiesPzi vulnerabilityScanningConfig effectiveBgpAlwaysCompareMed effectiveBgpInterRegionCost`)

var recordedExchangePattern = regexp.MustCompile(`(?ms)^(GET|POST|PATCH|PUT|DELETE) https://(\w+)\.googleapis\.com(\S+)$(.*?)^(\d{3}) [\w ]+$(.*)`)

// TestResourceRecordings replays the recorded requests, and compares every status code and every resource that a GET returns.
func TestResourceRecordings(t *testing.T) {
	files, _ := filepath.Glob("../../../../shared/google-recordings/*.log")
	if files == nil {
		t.Skip("../shared/google-recordings is absent")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			content, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			api, comparedCount := New(identity.NewIssuer(), nil), 0
			api.SetOperationDuration(0)
			for exchange := range strings.SplitSeq(replaceRecordedPlaceholders(string(content)), "\n---\n") {
				comparedCount += replayExchange(t, api, recordedExchangePattern.FindStringSubmatch(exchange))
			}
			if comparedCount == 0 {
				t.Error("no exchange was compared")
			}
		})
	}
}

// replaceRecordedPlaceholders gives each resource the name that its recorded create request has.
func replaceRecordedPlaceholders(text string) string {
	text = strings.ReplaceAll(text, "${addressID}", "test-${uniqueId}")
	return regexp.MustCompile(`\$\{(\w+)\}`).ReplaceAllStringFunc(text, func(placeholder string) string { return strings.ToLower(strings.Trim(placeholder, "${}")) })
}

func parseRecordedBody(section string) (body jsonObject) {
	if _, rest, hasBody := strings.Cut(section, "\n{"); hasBody {
		_ = json.NewDecoder(strings.NewReader("{" + rest)).Decode(&body)
	}
	return body
}

// replayExchange returns the number of exchanges that it compared, 0 or 1.
func replayExchange(t *testing.T, api *API, match []string) int {
	if match == nil || resourceHandlers[match[2]] == nil || strings.Contains(match[3], "/operations/") {
		return 0
	}
	method, name, expected := match[1], match[2], parseRecordedBody(match[6])
	address, _ := url.Parse("/" + name + strings.TrimPrefix(match[3], "/"+name))
	actual, err := api.routeRequest(identity.User{}, method, address, []byte(encodeJSON(parseRecordedBody(match[4]))))
	code := http.StatusOK
	if failure, isFailure := errors.AsType[*apiError](err); isFailure {
		code = failure.code
	}
	if code == http.StatusNotFound && match[5] == "200" && len(api.resources) == 0 { // The recording starts with an existing network.
		api.resources[strings.TrimPrefix(address.Path, "/compute/v1/")] = expected
		return 0
	}
	if strconv.Itoa(code) != match[5] {
		t.Fatalf("%s %s: actual status %d (%v), expected %s", method, address, code, err, match[5])
	}
	if method != http.MethodGet || err != nil || expected["name"] == nil {
		return 1
	}
	if hasValue(expected, "reservedInternalRange") { // The IP ranges come from Network Connectivity, which is not simulated.
		return 1
	}
	for _, field := range slices.Concat(getSortedKeys(actual), getSortedKeys(expected)) {
		actualValue, expectedValue := encodeJSON(withoutUnsimulatedFields(actual[field])), encodeJSON(withoutUnsimulatedFields(expected[field]))
		if actualValue != expectedValue && !slices.Contains(unsimulatedFields, field) {
			t.Fatalf("GET %s: %s is %s, expected %s", address, field, actualValue, expectedValue)
		}
	}
	return 1
}

func withoutUnsimulatedFields(value any) any {
	copied := deepCopy(value)
	if message, isMessage := copied.(jsonObject); isMessage {
		for _, field := range unsimulatedFields {
			delete(message, field)
		}
	}
	return copied
}
