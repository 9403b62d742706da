package spec

import (
	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// Spec is the desired state of a cluster, with the source line of every field.
type Spec struct {
	schema.Decoder
	desired Message
}

// GetName returns spec.name, which a document may set in addition to metadata.name.
func (s *Spec) GetName() string { return getString(s.desired, "name") }

// Decode decodes node with the API schema and returns all validation errors.
// The Spec is never nil; after an error it contains the valid fields.
func Decode(file string, cluster report.Ref, node *yaml.Node) (*Spec, error) {
	s := &Spec{Ref: cluster, File: file}
	s.desired = s.DecodeSpec(clusterSchema, node)
	s.validateSpec()
	return s, s.TakeErrors()
}
