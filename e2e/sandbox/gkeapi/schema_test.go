package gkeapi

import (
	"cmp"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var shouldUpdate = flag.Bool("update", false, "rewrite schema.txt")

// requestMessages has the request bodies of each API other than GKE, by the directory of its discovery document.
var requestMessages = map[string]string{
	"container/v1beta1": "",
	"compute/v1": "Network Subnetwork Router Address Firewall NetworkEndpointGroup " +
		"RegionSetLabelsRequest SubnetworksExpandIpCidrRangeRequest SubnetworksSetPrivateIpGoogleAccessRequest",
	"iam/v1":              "CreateServiceAccountRequest PatchServiceAccountRequest WorkloadIdentityPool WorkloadIdentityPoolProvider",
	"artifactregistry/v1": "Repository",
	"dns/v1":              "Change ResourceRecordSet ManagedZone",
}

// TestSchema compares schema.txt with the discovery document of the client library that gkeup requires.
func TestSchema(t *testing.T) {
	listCommand := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api")
	listCommand.Dir = "../../.."
	dir, err := listCommand.Output()
	if err != nil {
		t.Fatal(err)
	}
	var expected strings.Builder
	for _, api := range slices.Sorted(maps.Keys(requestMessages)) {
		var document struct{ Schemas jsonObject }
		data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), api, filepath.Dir(api)+"-api.json"))
		if err := cmp.Or(err, json.Unmarshal(data, &document)); err != nil {
			t.Fatal(err)
		}
		if api == "container/v1beta1" {
			writeMessages(&expected, document.Schemas, "", getSortedKeys(document.Schemas))
		} else {
			writeMessages(&expected, document.Schemas, filepath.Dir(api)+".", strings.Fields(requestMessages[api]))
		}
	}
	if *shouldUpdate {
		if err := os.WriteFile("schema.txt", []byte(expected.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if expected.String() != schemaText {
		t.Error("schema.txt is stale; run this test with -update")
	}
}

// writeMessages writes the line of each of messages, and of each message that they contain.
func writeMessages(out *strings.Builder, schemas jsonObject, prefix string, messages []string) {
	for index := 0; index < len(messages); index++ {
		out.WriteString(prefix + messages[index])
		properties := getTyped[jsonObject](schemas, messages[index]+".properties")
		for _, name := range getSortedKeys(properties) {
			property := getTyped[jsonObject](properties, name)
			kind := getPropertyKind(property)
			if element := strings.TrimLeft(kind, "[]{}"); schemas[element] != nil {
				kind = strings.TrimSuffix(kind, element) + prefix + element
				if !slices.Contains(messages, element) {
					messages = append(messages, element)
				}
			}
			if getBool(property, "readOnly") {
				name += "!"
			}
			out.WriteString(" " + name + ":" + kind)
		}
		out.WriteString("\n")
	}
}

func getPropertyKind(property jsonObject) string {
	switch {
	case hasValue(property, "items"):
		return "[]" + getPropertyKind(getTyped[jsonObject](property, "items"))
	case hasValue(property, "additionalProperties"):
		return "{}" + getPropertyKind(getTyped[jsonObject](property, "additionalProperties"))
	case hasValue(property, "enum"):
		return strings.Join(getList[string](property, "enum"), "|") + "|"
	case strings.HasSuffix(getString(property, "format"), "int64"):
		return "int64"
	}
	return cmp.Or(getString(property, "$ref"), getString(property, "type"))
}
