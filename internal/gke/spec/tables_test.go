package spec

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/google/schema"
)

var shouldUpdate = flag.Bool("update", false, "write docs/cluster-fields.md")

// listLeafPaths returns the path of every settable scalar, list and map below parent.
func listLeafPaths(parent schema.Field, path string) []string {
	if !parent.IsMessage() {
		return []string{path}
	}
	var paths []string
	for _, name := range schema.GetSortedKeys(parent.GetFields()) {
		if field := parent.GetField(name); !field.IsOutputOnly {
			paths = append(paths, listLeafPaths(field, schema.JoinPath(path, name))...)
		}
	}
	return paths
}

// listOwnLeafPaths excludes the three cluster fields that declare pools.
func (table *fieldTable) listOwnLeafPaths() []string {
	return slices.DeleteFunc(listLeafPaths(table.root, ""), func(path string) bool {
		_, isPool := schema.FindLongestPrefix(newStringSet("nodePools nodeConfig initialNodeCount"), path)
		return isPool && table == getClusterTable()
	})
}

// This test fails after a library upgrade that adds a field, until the field has a route or is listed as immutable.
func TestTables_ClassifyEveryField(t *testing.T) {
	for _, table := range []*fieldTable{getClusterTable(), getPoolTable()} {
		for _, path := range table.listOwnLeafPaths() {
			routePath, _ := table.findRoute(path)
			if _, isImmutable := schema.FindLongestPrefix(table.immutablePaths, path); routePath == "" && !isImmutable {
				t.Errorf("%s.%s has no route, and is not listed as immutable", table.root.Type, path)
			}
		}
	}
}

func TestRoutes_MatchRequestTypes(t *testing.T) {
	for _, table := range []*fieldTable{getClusterTable(), getPoolTable()} {
		for path, route := range table.routes {
			source, target := table.root.GetField(path), (schema.Field{Type: "UpdateNodePoolRequest"}).GetField(route.requestPath)
			switch route.method {
			case UpdateCluster:
				target = (schema.Field{Type: "ClusterUpdate"}).GetField(strings.TrimPrefix(route.requestPath, "update."))
			case UpdatePool:
			default:
				continue
			}
			if path == "config.diskSizeGb" { // normalizeDiskFields converts it.
				target.Type = schema.Int32
			}
			if source.Type == "" || source.Type != target.Type || source.IsList != target.IsList || source.IsMap != target.IsMap {
				t.Errorf("%s is %+v, but is sent as %s, which is %+v", path, source, route.requestPath, target)
			}
		}
	}
}

func TestTables_ReferToExistingFields(t *testing.T) {
	var defaults Message
	if err := yaml.Unmarshal(exportDefaultsYAML, &defaults); err != nil {
		t.Fatal(err)
	}
	fieldIDs := slices.Concat(schema.GetSortedKeys(defaults), schema.GetSortedKeys(impliedValues), schema.GetSortedKeys(clearableFields), schema.GetSortedKeys(defaultedIfZeroFields), schema.GetSortedKeys(inputOnlyFields), schema.GetSortedKeys(orderedLists), schema.GetSortedKeys(serverEntryPatterns), schema.GetSortedKeys(enabledByDefaultFields))
	addPaths := func(message, paths string) {
		fieldIDs = append(fieldIDs, strings.Fields(prefixPaths(message, paths))...)
	}
	addPaths("Cluster", derivedPaths+" "+autopilotManagedPaths+" "+ipAliasPaths)
	addPaths("Cluster", strings.Join(slices.Concat(schema.GetSortedKeys(autopilotValues), autopilotImmutablePaths, schema.GetSortedKeys(addonKinds), schema.GetSortedKeys(immutableStandardDefaults), schema.GetSortedKeys(immutableAutopilotDefaults)), " "))
	addPaths("NodePool", localSSDPaths+" "+strings.Join(schema.GetSortedKeys(immutablePoolDefaults), " "))
	for message, names := range trueByDefaultFields {
		addPaths(message, strings.Join(names, " "))
	}
	for _, table := range []*fieldTable{getClusterTable(), getPoolTable()} {
		addPaths(table.root.Type, strings.Join(slices.Concat(schema.GetSortedKeys(table.routes), schema.GetSortedKeys(table.immutablePaths), schema.GetSortedKeys(table.nodeRecreationPaths), schema.GetSortedKeys(table.controlPlaneRestartPaths)), " "))
	}
	for _, table := range []map[string][][2]string{conflictingFields, requiredFields, mutuallyExclusiveFields} {
		for message, pairs := range table {
			for _, pair := range pairs {
				addPaths(message, pair[0]+" "+pair[1])
			}
		}
	}
	for message, pairs := range fieldAliases {
		for _, alias := range pairs {
			addPaths(message, alias.legacyPath+" "+alias.currentPath)
		}
	}
	for message, rules := range inactiveFields {
		for _, rule := range rules {
			addPaths(message, rule.conditionPath+" "+rule.paths)
		}
	}
	for _, id := range fieldIDs {
		if message, path, _ := strings.Cut(id, "."); (schema.Field{Type: message}).GetField(path).Type == "" {
			t.Errorf("the API has no %s", id)
		}
	}
}

// The headings under which docs/cluster-fields.md lists the fields, in their order on the page.
const (
	immutableHeading           = "Immutable"
	autopilotImmutableHeading  = "Immutable on Autopilot"
	nodeRecreationHeading      = "Recreates nodes"
	controlPlaneRestartHeading = "May restart the control plane"
	otherFieldsHeading         = "Other fields"
)

// listHeadings returns the headings that apply to a change of the field leaf.
func (table *fieldTable) listHeadings(leaf string) (headings []string) {
	if routePath, _ := table.findRoute(leaf); routePath == "" {
		return []string{immutableHeading}
	}
	if slices.Contains(autopilotImmutablePaths, leaf) {
		return []string{autopilotImmutableHeading}
	}
	headingsByNote := map[string]string{nodeRecreationNote: nodeRecreationHeading, controlPlaneRestartNote: controlPlaneRestartHeading}
	for _, note := range table.getSideEffectNotes(leaf) {
		headings = append(headings, headingsByNote[note])
	}
	if len(headings) == 0 {
		return []string{otherFieldsHeading}
	}
	return headings
}

// listPathsWithHeading returns the fields that have heading. A message stands for its fields if all of them have it.
func (table *fieldTable) listPathsWithHeading(heading string) (paths []string) {
	var matchingLeaves, otherLeaves []string
	for _, leaf := range table.listOwnLeafPaths() {
		if slices.Contains(table.listHeadings(leaf), heading) {
			matchingLeaves = append(matchingLeaves, leaf)
		} else {
			otherLeaves = append(otherLeaves, leaf)
		}
	}
	hasOtherLeaf := func(parent string) bool {
		return slices.ContainsFunc(otherLeaves, func(leaf string) bool { return strings.HasPrefix(leaf, parent+".") })
	}
	for _, path := range matchingLeaves {
		for parent := schema.GetParentPath(path); parent != "" && !hasOtherLeaf(parent); parent = schema.GetParentPath(parent) {
			path = parent
		}
		paths = append(paths, path)
	}
	return slices.Compact(paths)
}

// formatMarkdown returns one section for each heading that has fields.
func (table *fieldTable) formatMarkdown() string {
	var sections strings.Builder
	for _, heading := range []string{immutableHeading, autopilotImmutableHeading, nodeRecreationHeading, controlPlaneRestartHeading, otherFieldsHeading} {
		if paths := table.listPathsWithHeading(heading); len(paths) > 0 {
			fmt.Fprintf(&sections, "\n### %s\n\n```text\n%s\n```\n", heading, strings.Join(paths, "\n"))
		}
	}
	return sections.String()
}

const fieldPageHeader = `<!-- Generated from internal/gke/spec/routes.go by go generate. Do not edit. -->
# Cluster fields

What a change to each field of the [Cluster document](cluster.md) does. A field changes in place unless it is immutable.
`

func TestDocs_FieldTables(t *testing.T) {
	const file = "../../../docs/cluster-fields.md"
	expected := fieldPageHeader + "\n## The cluster\n" + getClusterTable().formatMarkdown() + "\n## A node pool\n" + getPoolTable().formatMarkdown()
	if *shouldUpdate {
		if err := os.WriteFile(file, []byte(expected), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	actual, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if string(actual) != expected {
		t.Errorf("%s is stale: run go generate ./internal/gke/...", file)
	}
}
