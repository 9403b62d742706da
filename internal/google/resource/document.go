// Package resource plans and applies the Google Cloud resources beside a cluster: networks, addresses, service accounts,
// IAM bindings, repositories and DNS records. It keeps no state file: a resource's description names its owner.
package resource

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

type message = schema.Message

// Document is a declared resource or, if spec is nil, one that a list returned.
type Document struct {
	decoder schema.Decoder
	source  report.Source
	kind    *kind
	// project is "" for the run's project. parent is the value of the metadata field kind.parentField.
	name, project, parent string
	spec                  message
	// isProvisioned is true if the document was expanded from the Cluster document.
	isProvisioned bool
}

// Ref returns Kind/NAME.
func (d Document) Ref() report.Ref { return report.Ref{Kind: d.kind.name, Name: d.name} }

func (d Document) getRootField() schema.Field {
	return schema.Field{API: cmp.Or(d.kind.api.Name, "gkeup"), Type: cmp.Or(d.kind.message, d.kind.name)}
}

func (d Document) getCollectionPath() string { return d.kind.getCollectionPath(d.project, d.parent) }

// getPath returns the path of the resource in its API. It is unique among all kinds.
func (d Document) getPath() string {
	switch d.kind {
	case accountKind:
		return d.getCollectionPath() + "/" + formatAccountEmail(d.project, d.name)
	case recordKind:
		return d.getCollectionPath() + "/" + getString(d.spec, "name") + "/" + getString(d.spec, "type")
	case memberKind, servicesKind:
		return d.project + "/" + d.Ref().String()
	}
	return d.getCollectionPath() + "/" + d.name
}

// formatAccountEmail also accepts a project ID of the form DOMAIN:ID.
func formatAccountEmail(project, name string) string {
	if domain, id, hasDomain := strings.Cut(project, ":"); hasDomain {
		project = id + "." + domain
	}
	return name + "@" + project + ".iam.gserviceaccount.com"
}

// newError returns a rejection at the line of the field at path.
func (d Document) newError(path, hint, format string, args ...any) error {
	return &report.Failure{Ref: d.Ref(), Source: d.getSource(path), Reason: report.Rejected, Message: fmt.Sprintf(format, args...), Hint: hint}
}

// getSource returns the source location of the field at path, or of the document if path is "".
func (d Document) getSource(path string) report.Source {
	if path == "" || d.isProvisioned {
		return d.source
	}
	return d.decoder.GetSource(path)
}

const projectSyntax = `([a-z0-9][-.a-z0-9]*:)?[a-z][-a-z0-9]*`

var (
	projectPattern = regexp.MustCompile(`^` + projectSyntax + `$`)
	// metadataPatterns has the syntax of the metadata fields, which become URL path segments.
	metadataPatterns = map[string]*regexp.Regexp{"project": projectPattern, "pool": poolNamePattern, "zone": computeNamePattern,
		"location": regexp.MustCompile(`^[a-z]+(-[a-z]+\d+)?$`)}
	servicePattern = regexp.MustCompile(`^[a-z][-a-z0-9]*(\.[-a-z0-9]+)+$`)
)

// ParseDocument parses node and returns every validation error. The Document is nil if its kind is unknown.
func ParseDocument(file string, node *yaml.Node) (*Document, error) {
	d := &Document{decoder: schema.Decoder{File: file}, source: report.Source{File: file, Line: node.Line}}
	emptyMapping := &yaml.Node{Kind: yaml.MappingNode, Line: node.Line}
	fields := d.decoder.DecodeFields("Google Cloud", node, "", "apiVersion", "kind", "metadata", "spec")
	kindNode, versionNode := cmp.Or(fields["kind"], emptyMapping), cmp.Or(fields["apiVersion"], emptyMapping)
	if d.kind = findKind(kindNode.Value); d.kind == nil {
		names := schema.GetSortedKeys(listKindsByName())
		hint := cmp.Or(report.SuggestSpelling(kindNode.Value, names), "the supported kinds are "+strings.Join(names, ", "))
		d.decoder.AddLineError(kindNode.Line, hint, fmt.Sprintf("%q is not a supported kind of Google Cloud resource", kindNode.Value))
		return nil, d.decoder.TakeErrors()
	}
	d.decodeMetadata(cmp.Or(fields["metadata"], emptyMapping))
	if versionNode.Value != d.kind.getAPIVersion() {
		d.decoder.AddLineError(versionNode.Line, "", "apiVersion must be "+d.kind.getAPIVersion())
	}
	d.spec = d.decoder.DecodeSpec(d.getRootField(), cmp.Or(fields["spec"], emptyMapping))
	d.validateSpec()
	return d, d.decoder.TakeErrors()
}

func (d *Document) decodeMetadata(node *yaml.Node) {
	values := map[string]*string{"name": &d.name, "project": &d.project}
	if d.kind.parentField != "" {
		values[d.kind.parentField] = &d.parent
	}
	if d.kind == addressKind {
		d.parent = "global"
	}
	nodes := d.decoder.DecodeFields(d.kind.name, node, "metadata.", schema.GetSortedKeys(values)...)
	for field, value := range nodes {
		*values[field] = value.Value
	}
	d.decoder.Ref = d.Ref()
	for _, field := range schema.GetSortedKeys(values) {
		pattern := cmp.Or(metadataPatterns[field], d.kind.namePattern)
		switch value := *values[field]; {
		case nodes[field] != nil && !pattern.MatchString(value):
			hint := map[string]string{"project": "use the project's ID, not its number", "location": "use a region such as us-central1"}[field]
			d.decoder.AddLineError(nodes[field].Line, hint, fmt.Sprintf("metadata.%s is %q, but must match %s", field, value, pattern))
		case value == "" && field != "project":
			d.decoder.AddLineError(node.Line, "", "metadata."+field+" is required")
		}
	}
}

// validateSpec adds the errors that the schema cannot express.
func (d *Document) validateSpec() {
	addErrorf := d.decoder.AddErrorf
	for field := range strings.FieldsSeq(d.kind.requiredFields) {
		if schema.IsZeroValue(d.getRootField().GetField(field), d.spec[field]) {
			addErrorf(field, "", "is required")
		}
	}
	for field, metadataField := range map[string]string{"name": "name", "region": "location"} {
		if d.spec[field] != nil && d.kind != recordKind {
			addErrorf(field, "set metadata."+metadataField+" instead", "cannot be set")
		}
	}
	if strings.Contains(getString(d.spec, "description"), markerPrefix) {
		addErrorf("description", "", "cannot contain %q, which marks the owner of a resource", markerPrefix)
	}
	schema.VisitMessages(d.getRootField(), d.spec, "", d.validateMessage)
	for index, service := range getList[string](d.spec, "services") {
		if !servicePattern.MatchString(service) {
			addErrorf(schema.JoinIndex("services", index), "", "is %q, but must be a name such as secretmanager.googleapis.com", service)
		}
	}
	switch d.kind {
	case recordKind:
		d.validateRecord()
	case memberKind:
		d.validateMember()
	}
}

// validateMessage checks the IP ranges and the keyed lists of m.
func (d *Document) validateMessage(parent schema.Field, m message, path string) {
	if text := getString(m, "ipCidrRange"); text != "" && m["reservedInternalRange"] == nil {
		if prefix, err := netip.ParsePrefix(text); err != nil || prefix != prefix.Masked() {
			d.decoder.AddErrorf(schema.JoinPath(path, "ipCidrRange"), "", "is %q, but must be a range such as 10.0.0.0/20, with no host bits", text)
		}
	}
	for _, name := range schema.GetSortedKeys(m) {
		key := listKeys[parent.GetField(name).ID]
		var seen []string
		for index, entry := range getList[message](m, name) {
			if key != "" && (entry[key] == nil || slices.Contains(seen, getString(entry, key))) {
				d.decoder.AddErrorf(schema.JoinIndex(schema.JoinPath(path, name), index), "", "needs a unique %s", key)
			}
			seen = append(seen, getString(entry, key))
		}
	}
}

// Validate returns the errors between documents. outputNames are the outputs that a record set can use.
// project is that of the documents without metadata.project, or "" if it is not known.
func Validate(documents []*Document, project string, outputNames []string) error {
	resolved, err := resolveDocuments(documents, cmp.Or(project, "unknown"))
	errs := []error{err}
	for _, d := range resolved {
		for _, name := range d.listPlaceholders() {
			if !slices.Contains(outputNames, name) {
				hint := "add it to vars, or use one of these outputs: " + cmp.Or(strings.Join(outputNames, ", "), "(none)")
				errs = append(errs, d.newError("rrdatas", hint, "${%s} is neither a variable nor an output of this run", name))
			}
		}
	}
	return markInvalid(errors.Join(errs...))
}

// markInvalid sets the reason of every failure in err to report.Invalid.
func markInvalid(err error) error {
	var errs []error
	for _, failure := range report.ListFailures(err) {
		failure.Reason = report.Invalid
		errs = append(errs, &failure)
	}
	return errors.Join(errs...)
}

// resolveDocuments returns copies of documents in which every project is set and every reference is a full path.
func resolveDocuments(documents []*Document, project string) (resolved []Document, err error) {
	var errs []error
	sourcesByPath := map[string]report.Source{}
	for _, original := range documents {
		d := *original
		if d.project = cmp.Or(d.project, project); !projectPattern.MatchString(d.project) {
			errs = append(errs, d.newError("", "set metadata.project or project_id", "needs the ID of a project, not its number; the project is %q", d.project))
		}
		d.spec = d.normalizeMessage(schema.CastOrZero[message](schema.CopySettable(d.getRootField(), d.spec)))
		if first, isDuplicate := sourcesByPath[d.getPath()]; isDuplicate {
			errs = append(errs, d.newError("", "", "is declared twice; the first is at %s", first))
		}
		sourcesByPath[d.getPath()] = d.source
		resolved = append(resolved, d)
	}
	for _, d := range resolved {
		if d.kind == memberKind {
			errs = append(errs, d.resolveMemberReferences(resolved))
		}
	}
	return resolved, errors.Join(errs...)
}
