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

var shouldUpdate = flag.Bool("update", false, "rewrite the generated table in the docs")

// listLeafPaths returns the path of every settable scalar, list and map below parent.
func listLeafPaths(parent schema.Field, path string) []string {
	if !parent.IsMessage() {
		return []string{path}
	}
	var paths []string
	for _, name := range getSortedKeys(parent.GetFields()) {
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
	fieldIDs := slices.Concat(getSortedKeys(defaults), getSortedKeys(impliedValues), getSortedKeys(clearableFields), getSortedKeys(defaultedIfZeroFields), getSortedKeys(inputOnlyFields), getSortedKeys(orderedLists), getSortedKeys(serverEntryPatterns), getSortedKeys(enabledByDefaultFields))
	addPaths := func(message, paths string) {
		fieldIDs = append(fieldIDs, strings.Fields(prefixPaths(message, paths))...)
	}
	addPaths("Cluster", derivedPaths+" "+autopilotManagedPaths+" "+ipAliasPaths)
	addPaths("Cluster", strings.Join(slices.Concat(getSortedKeys(autopilotValues), autopilotImmutablePaths, getSortedKeys(addonKinds), getSortedKeys(immutableStandardDefaults), getSortedKeys(immutableAutopilotDefaults)), " "))
	addPaths("NodePool", localSSDPaths+" "+strings.Join(getSortedKeys(immutablePoolDefaults), " "))
	for message, names := range trueByDefaultFields {
		addPaths(message, strings.Join(names, " "))
	}
	for _, table := range []*fieldTable{getClusterTable(), getPoolTable()} {
		addPaths(table.root.Type, strings.Join(slices.Concat(getSortedKeys(table.routes), getSortedKeys(table.immutablePaths), getSortedKeys(table.nodeRecreationPaths), getSortedKeys(table.controlPlaneRestartPaths)), " "))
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

// formatMarkdown returns the documentation table. A message whose fields all have the same cells gets one row.
func (table *fieldTable) formatMarkdown() string {
	paths := table.listOwnLeafPaths()
	formatCells := func(leaf string) string {
		routePath, route := table.findRoute(leaf)
		if routePath == "" {
			return "**never** | "
		}
		if slices.Contains(autopilotImmutablePaths, leaf) {
			return fmt.Sprintf("`%s`; **never** on Autopilot | ", route.method)
		}
		noteReplacer := strings.NewReplacer(nodeRecreationNote, "recreates nodes", controlPlaneRestartNote, "may restart the control plane")
		return fmt.Sprintf("`%s` | %s", route.method, noteReplacer.Replace(strings.Join(table.getSideEffectNotes(leaf), ", ")))
	}
	rows := []string{"| Field | Changed by | Side effect |", "|---|---|---|"}
	for _, leaf := range paths {
		path := leaf
		for ancestor := schema.GetParentPath(path); ancestor != "" && !slices.ContainsFunc(paths, func(other string) bool {
			return strings.HasPrefix(other, ancestor+".") && formatCells(other) != formatCells(leaf)
		}); ancestor = schema.GetParentPath(ancestor) {
			path = ancestor
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s |", path, formatCells(leaf)))
	}
	return strings.ReplaceAll(strings.Join(slices.Compact(rows), "\n"), "  |", " |")
}

func TestDocs_FieldTables(t *testing.T) {
	const file, marker = "../../../docs/cluster.md", "<!-- The rest of this page is written by go generate. -->\n"
	page, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), marker)
	expected := prose + marker + "\n### Fields of the cluster\n\n" + getClusterTable().formatMarkdown() + "\n\n### Fields of a node pool\n\n" + getPoolTable().formatMarkdown() + "\n"
	switch {
	case *shouldUpdate:
		if err := os.WriteFile(file, []byte(expected), 0o644); err != nil {
			t.Fatal(err)
		}
	case string(page) != expected:
		t.Errorf("%s is stale: run go generate ./internal/gke/...", file)
	}
}
