package gke

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

const apiVersion = "container.googleapis.com/v1beta1"

// Document is a parsed Cluster document. The caller sets the parts of Name that metadata omits.
type Document struct {
	Name   Name
	Source report.Source
	spec   *spec.Spec
	// provision has no cluster name yet; getProvision adds it.
	provision resource.Provision
	// metadataSources has the source location of each metadata field that is set.
	metadataSources map[string]report.Source
}

// ParseDocument parses node and returns every validation error that does not depend on Name.
// The Document is never nil, so that the caller can add the errors of ValidateName.
func ParseDocument(file string, node *yaml.Node) (*Document, error) {
	d := &Document{Source: report.Source{File: file, Line: node.Line}, metadataSources: map[string]report.Source{}}
	decoder := schema.Decoder{File: file}
	fields := decoder.DecodeFields("Cluster", node, "", "apiVersion", "kind", "metadata", "provision", "spec")
	if version := fields["apiVersion"]; version != nil && version.Value != apiVersion {
		decoder.AddLineError(version.Line, "", "apiVersion must be "+apiVersion)
	}
	if fields["metadata"] != nil {
		metadata := decoder.DecodeFields("Cluster", fields["metadata"], "metadata.", "name", "project", "location")
		for field, part := range map[string]*string{"name": &d.Name.Cluster, "project": &d.Name.Project, "location": &d.Name.Location} {
			if value := metadata[field]; value != nil {
				*part, d.metadataSources[field] = value.Value, report.Source{File: file, Line: value.Line}
			}
		}
	}
	var err error
	d.spec, err = spec.Decode(file, d.getRef(), cmp.Or(fields["spec"], &yaml.Node{Kind: yaml.MappingNode, Line: node.Line}))
	d.Name.Cluster = cmp.Or(d.Name.Cluster, d.spec.GetName())
	if fields["provision"] != nil {
		d.decodeProvision(&decoder, fields["provision"])
	}
	return d, errors.Join(decoder.TakeErrors(), err)
}

// getRef returns Cluster/NAME, or the zero Ref while the name is unknown.
func (d *Document) getRef() report.Ref {
	if d.Name.Cluster == "" {
		return report.Ref{}
	}
	return d.Name.GetRef()
}

func (d *Document) newValidationError(line int, hint, message string) error {
	return &report.Failure{Source: report.Source{File: d.Source.File, Line: line}, Reason: report.Invalid, Message: message, Hint: hint}
}

// ValidateName returns the validation errors that depend on Name. It ignores the empty parts of Name.
func (d *Document) ValidateName() error {
	errs := []error{d.Name.validateParts(d.metadataSources)}
	if specName := d.spec.GetName(); specName != "" && specName != d.Name.Cluster {
		message := fmt.Sprintf("spec.name is %q, but the cluster's name is %q", specName, d.Name.Cluster)
		errs = append(errs, d.newValidationError(d.spec.GetSource("name").Line, "remove spec.name", message))
	}
	if locationPattern.MatchString(d.Name.Location) {
		locationSource := cmp.Or(d.metadataSources["location"].String(), "from the location input")
		errs = append(errs, d.spec.ValidateLocation(d.getRef(), d.Name.Location, locationSource))
	}
	return errors.Join(errs...)
}

// ExportDocument returns a minimal Cluster document, in YAML, whose plan against c is empty.
func (c *Cluster) ExportDocument() ([]byte, error) {
	type metadata struct{ Name, Project, Location string }
	var document yaml.Node
	err := document.Encode(struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   metadata
		Spec       spec.Message
	}{apiVersion, "Cluster", metadata{c.Name.Cluster, c.Name.Project, c.Name.Location}, spec.ExportSpec(c.raw, c.Name.Project, c.Name.Location)})
	if err != nil {
		return nil, err
	}
	sortMappingKeys(&document)
	var buffer bytes.Buffer
	encoder := yaml.NewEncoder(&buffer)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(&document), encoder.Close())
	return buffer.Bytes(), err
}

// sortMappingKeys moves "name" and "key" first, and "nodePools" last, in every mapping under node.
func sortMappingKeys(node *yaml.Node) {
	if node.Kind == yaml.MappingNode {
		rank := map[string]int{"name": -1, "key": -1, "nodePools": 1}
		pairs := slices.Collect(slices.Chunk(node.Content, 2))
		slices.SortStableFunc(pairs, func(a, b []*yaml.Node) int { return rank[a[0].Value] - rank[b[0].Value] })
		node.Content = slices.Concat(pairs...)
	}
	for _, child := range node.Content {
		sortMappingKeys(child)
	}
}
