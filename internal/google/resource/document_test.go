package resource

import (
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/google/schema"
)

func TestValidate_NamesTheLineAndTheCause(t *testing.T) {
	const member, record = "IAMMember name: a | roles: [roles/viewer], ", "ResourceRecordSet name: a, zone: z | name: a.example.com, "
	for text, expected := range map[string]string{
		"Networks name: a":                                   `r.yaml:1: "Networks" is not a supported kind`,
		"Network name: A/../b":                               `metadata.name is "A/../b", but must match`,
		"Network name: a, location: us-east1":                "metadata.location is not a field of a Network document",
		"Network name: a, project: 123":                      `metadata.project is "123"`,
		"Network name: a | mut: 1":                           "spec.mut is not a field of Network",
		"Network name: a | selfLink: x":                      "spec.selfLink is output only",
		"Network name: a | name: b":                          "spec.name cannot be set",
		"Network name: a | description: '[gkeup]'":           "marks the owner",
		"Network name: a\nNetwork name: a, project: acme":    "r.yaml:2: Network/a: is declared twice; the first is at r.yaml:1",
		"Router name: a | network: n":                        "metadata.location is required",
		"Router name: a, location: us-east1-b | network: n":  `metadata.location is "us-east1-b"`,
		"Router name: a, location: us-east1 | nats: [{}]":    "spec.nats[0] needs a unique name",
		"Repository name: a, location: us":                   "spec.format is required",
		"Repository name: a, location: us | format: docker":  "must be one of",
		"IAMServiceAccount name: nodes":                      `metadata.name is "nodes"`,
		"Services name: a | services: [compute]":             "must be a name such as",
		"Subnetwork name: a | ipCidrRange: 10.0.0.1/20":      "with no host bits",
		member + "member: a@example.com":                     "must be IAMServiceAccount/NAME, or a principal",
		member + "member: IAMServiceAccount/worker":          "matches 0 documents",
		member + "member: allUsers, resource: folders/1":     "the path of a project",
		member + "member: allUsers, condition: {title: t}":   "needs a title and an expression",
		"IAMMember name: a | member: allUsers, roles: [get]": "must be a role",
		record + "type: A":                                   "needs either rrdatas or routingPolicy",
		record + "type: A, rrdatas: ['::1']":                 "must be an IP address",
		record + "type: CNAME, rrdatas: [example.com]":       "must end with a dot",
		record + "type: A, rrdatas: ['${lb_id}']":            "${lb_id} is neither a variable nor an output",
	} {
		documents, err := parseDocuments(t, strings.Split(text, "\n")...)
		if err == nil {
			err = Validate(documents, "acme", []string{"lb_ip"})
		}
		if err == nil || !strings.Contains(err.Error(), expected) || !strings.HasPrefix(err.Error(), "r.yaml:") {
			t.Errorf("%s: expected an error with %q, actual %v", text, expected, err)
		}
	}
}

// TestTables_NameExistingFields detects a typing error, or a field that a new discovery document renames.
func TestTables_NameExistingFields(t *testing.T) {
	for _, k := range listKindsByName() {
		root := Document{kind: k}.getRootField()
		for _, name := range append(strings.Fields(k.requiredFields+" "+k.patchFields), schema.GetSortedKeys(k.updateVerbs)...) {
			if field := root.GetField(name); field.ID == "" || field.IsOutputOnly {
				t.Errorf("%s has no settable field %s", k.name, name)
			}
		}
	}
	for _, ids := range [][]string{schema.GetSortedKeys(listKeys), schema.GetSortedKeys(immutableEntryFields), schema.GetSortedKeys(referencedKinds), schema.GetSortedKeys(rules.InputOnlyFields)} {
		for _, id := range ids {
			root := Document{kind: networkKind}.getRootField()
			messageName, name, _ := strings.Cut(id, ".")
			root.Type = messageName
			if root.GetField(name).ID != id {
				t.Errorf("Compute Engine has no field %s", id)
			}
		}
	}
}
