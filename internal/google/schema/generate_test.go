package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var shouldUpdate = flag.Bool("update", false, "rewrite the generated files")

// rootMessages has the messages that gkeup sends, by the directory of their discovery document.
var rootMessages = map[string][]string{
	"container/v1beta1":   {"Cluster", "ClusterUpdate", "UpdateNodePoolRequest"},
	"compute/v1":          {"Network", "Subnetwork", "Router", "Address"},
	"iam/v1":              {"ServiceAccount", "WorkloadIdentityPool", "WorkloadIdentityPoolProvider"},
	"artifactregistry/v1": {"Repository"},
	"dns/v1":              {"ResourceRecordSet"},
}

// outputOnlyOverrides corrects the readOnly flags of the discovery document, by field ID.
var outputOnlyOverrides = map[string]bool{
	"Address.labelFingerprint":                     true,
	"Subnetwork.fingerprint":                       true,
	"ServiceAccount.etag":                          true,
	"Cluster.conditions":                           true,
	"Cluster.etag":                                 true,
	"Cluster.labelFingerprint":                     true,
	"MaintenancePolicy.resourceVersion":            true,
	"NodePool.conditions":                          true,
	"NodePool.etag":                                true,
	"IPAllocationPolicy.additionalIpRangesConfigs": false,
	"IPAllocationPolicy.additionalPodRangesConfig": false,
	"NodePoolAutoConfig.linuxNodeConfig":           false,
}

// property is a message or a field in the discovery document.
type property struct {
	Ref                         string `json:"$ref"`
	Type, Format, Description   string
	Enum, EnumDescriptions      []string
	ReadOnly, Deprecated        bool
	Items, AdditionalProperties *property
	Properties                  map[string]property
}

type discoveryDocument map[string]property

func TestGeneratedFiles(t *testing.T) {
	files := map[string][]byte{"../../../docs/cluster.schema.json": readDiscoveryDocument(t, "container/v1beta1").generateJSONSchema(t)}
	for api, roots := range rootMessages {
		files["tables/"+filepath.Dir(api)+".json"] = readDiscoveryDocument(t, api).generateTable(t, roots)
	}
	for file, expected := range files {
		if *shouldUpdate {
			if err := os.WriteFile(file, expected, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if actual, _ := os.ReadFile(file); !bytes.Equal(actual, expected) {
			t.Errorf("%s is stale: run go generate ./internal/google/...", file)
		}
	}
}

func readDiscoveryDocument(t *testing.T, api string) discoveryDocument {
	t.Helper()
	directory, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	if err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(directory)), api, filepath.Dir(api)+"-api.json"))
	if err != nil {
		t.Fatal(err)
	}
	var document struct{ Schemas discoveryDocument }
	if err := json.Unmarshal(content, &document); err != nil {
		t.Fatal(err)
	}
	return document.Schemas
}

func (p property) getElement() property { return *cmp.Or(p.Items, p.AdditionalProperties, &p) }

func (p property) toField(id string) Field {
	element := p.getElement()
	formats := map[string]string{"int32": Int32, "int64": Int64, "google-duration": Duration, "google-datetime": Time}
	isOutputOnly, isOverridden := outputOnlyOverrides[id]
	isDocumentedAsOutput := p.ReadOnly || strings.HasPrefix(p.Description, "[Output Only]")
	return Field{
		Type: cmp.Or(element.Ref, formats[element.Format], element.Type), Enum: element.Enum,
		IsList: p.Items != nil, IsMap: p.AdditionalProperties != nil, IsOutputOnly: isOutputOnly || isDocumentedAsOutput && !isOverridden,
	}
}

// collectMessages adds message, and every message reachable through its settable fields, to messages.
func (d discoveryDocument) collectMessages(message string, messages map[string]map[string]Field) {
	if _, isMessage := d[message]; !isMessage || messages[message] != nil {
		return
	}
	messages[message] = map[string]Field{}
	for name, p := range d[message].Properties {
		field := p.toField(message + "." + name)
		messages[message][name] = field
		if !field.IsOutputOnly {
			d.collectMessages(field.Type, messages)
		}
	}
}

// generateTable writes one message per line, so that a library upgrade produces a readable diff.
func (d discoveryDocument) generateTable(t *testing.T, roots []string) []byte {
	messages := map[string]map[string]Field{}
	for _, root := range roots {
		d.collectMessages(root, messages)
	}
	var lines []string
	for _, message := range slices.Sorted(maps.Keys(messages)) {
		fields, err := json.Marshal(messages[message])
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprintf("%q:%s", message, fields))
	}
	return []byte("{\n" + strings.Join(lines, ",\n") + "\n}\n")
}

type object = map[string]any

func newClosedObject(properties object) object {
	return object{"type": "object", "additionalProperties": false, "properties": properties}
}

func (d discoveryDocument) generateJSONSchema(t *testing.T) []byte {
	messages := map[string]map[string]Field{}
	d.collectMessages("Cluster", messages)
	definitions := object{"Variable": object{"type": "string", "pattern": `\$\{\w+\}`}}
	for message, fields := range messages {
		properties := object{}
		for name, field := range fields {
			if !field.IsOutputOnly {
				properties[name] = newPropertySchema(field, d[message].Properties[name])
			}
		}
		definitions[message] = newClosedObject(properties)
	}
	newStringSchema := func(description string) object { return object{"type": "string", "description": description} }
	root := newClosedObject(object{
		"apiVersion": object{"const": "container.googleapis.com/v1beta1"},
		"kind":       object{"const": "Cluster"},
		"metadata": newClosedObject(object{
			"name":     newStringSchema("The cluster's name, unless the cluster_name input gives it."),
			"project":  newStringSchema("The project's ID, unless the project_id input or the credentials give it."),
			"location": newStringSchema("A region or a zone, unless the location input gives it."),
		}),
		"provision": object{
			"type": "array", "items": object{"enum": []string{"network", "nodeServiceAccount"}},
			"description": "The resources that gkeup creates for the cluster.",
		},
		"spec": newReference("Cluster"),
	})
	maps.Copy(root, object{
		"$schema":     "http://json-schema.org/draft-07/schema#",
		"$comment":    "Generated from container-api.json in google.golang.org/api, whose descriptions are copyright Google LLC, under the BSD 3-Clause licence.",
		"title":       "gkeup's Cluster document",
		"required":    []string{"apiVersion", "kind"},
		"definitions": definitions,
	})
	encoded, err := json.MarshalIndent(root, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return append(encoded, '\n')
}

func newReference(name string) object { return object{"$ref": "#/definitions/" + name} }

func newPropertySchema(field Field, p property) object {
	allowVariable := func(value object) object { return object{"anyOf": []object{value, newReference("Variable")}} }
	var value object
	switch {
	case p.getElement().Ref != "":
		value = object{"allOf": []object{newReference(field.Type)}} // Draft 7 ignores the siblings of $ref.
	case field.Enum != nil:
		value = allowVariable(object{"enum": field.Enum, "enumDescriptions": p.getElement().EnumDescriptions})
	case field.Type == Boolean, field.Type == Number:
		value = allowVariable(object{"type": field.Type})
	case field.Type == Int32, field.Type == Int64:
		value = allowVariable(object{"type": []string{"integer", "string"}, "pattern": `^-?\d+$`})
	default:
		value = object{"type": []string{"string", "number", "boolean"}} // 1.30 and true are decoded as strings.
	}
	switch {
	case field.IsList:
		value = object{"type": "array", "items": value}
	case field.IsMap:
		value = object{"type": "object", "additionalProperties": value}
	}
	value["description"] = p.Description
	if p.Deprecated {
		value["deprecated"] = true
	}
	return value
}
