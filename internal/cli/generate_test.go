package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write action.yml and docs/inputs.md")

// templateEntry is the template data for an input or an output.
type templateEntry struct{ Name, FlagNote, Default, Commands, Help string }

// fixedOutputs lists the outputs with fixed names.
var fixedOutputs = []templateEntry{
	{Name: "lb_ip", Help: "The IP address of `load_balancer`, of the only load balancer, or of the only external one."},
	{Name: "lb_hostname", Help: "That load balancer's host name, if it has one."},
	{Name: "load_balancers", Help: "Every load balancer, as JSON: `[{kind, namespace, name, ip, hostname}]`."},
	{Name: "changed", Help: "`true` if the run changed anything, or the plan is not empty; otherwise `false`."},
	{Name: "images", Help: "The images that the input `images` has set, with their digests. Pass it to that input to deploy the same build elsewhere."},
	{Name: "revision", Help: "The number of the release's current revision."},
	{Name: "plan_digest", Help: "The digest of the plan that `plan` printed, for the input `plan_digest` of `apply`."},
	{Name: "cluster_name", Help: "The GKE cluster's name."},
	{Name: "cluster_endpoint", Help: "The address of the control plane."},
	{Name: "kubeconfig", Help: "The path of the file that `export_kubeconfig` wrote."},
	{Name: "document", Help: "The Cluster document that `export` printed."},
	{Name: "result", Help: "In a job, the path of a file with the run's JSON result."},
}

// formatCommands lists names, or the other commands if there are at most two of those.
func formatCommands(names []string) string {
	otherNames := slices.DeleteFunc(listCommandNames(), func(name string) bool { return slices.Contains(names, name) })
	switch len(otherNames) {
	case 0:
		return "all"
	case 1, 2:
		return "all except " + strings.Join(otherNames, ", ")
	}
	return strings.Join(names, ", ")
}

func listInputEntries() (inputs []templateEntry) {
	for _, in := range new(invocation).listInputs() {
		e := templateEntry{Name: in.name, Default: in.defaultValue, Help: in.help, Commands: formatCommands(strings.Fields(in.commands))}
		if in.isList {
			e.Help += " A list."
		}
		switch {
		case in.isActionOnly:
			e.FlagNote = " (no flag)"
		case in.shorthand != "":
			e.FlagNote = fmt.Sprintf(" (`-%s`)", in.shorthand)
		}
		inputs = append(inputs, e)
	}
	return inputs
}

func TestGeneratedFiles_AreUpToDate(t *testing.T) {
	for _, file := range []string{"../../action.yml", "../../docs/inputs.md"} {
		page, err := template.ParseFiles(filepath.Join("testdata", filepath.Base(file)+".tmpl"))
		if err != nil {
			t.Fatal(err)
		}
		var expected strings.Builder
		if err := page.Execute(&expected, struct{ Inputs, Outputs []templateEntry }{listInputEntries(), fixedOutputs}); err != nil {
			t.Fatal(err)
		}
		if *update {
			if err := os.WriteFile(file, []byte(expected.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		actual, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(actual), expected.String()); diff != "" {
			t.Errorf("%s is stale: run go generate ./internal/cli\n%s", file, diff)
		}
	}
}
