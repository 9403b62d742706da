package kustomize

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// PatchTarget selects objects as the target of a kustomization's patch does. Its first five fields are regular expressions.
type PatchTarget struct {
	Group              string `json:"group"`
	Version            string `json:"version"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	Namespace          string `json:"namespace"`
	LabelSelector      string `json:"labelSelector"`
	AnnotationSelector string `json:"annotationSelector"`
}

// PatchOptions are the options of a kustomization's patch.
type PatchOptions struct {
	AllowNameChange bool `json:"allowNameChange"`
}

// Patch is a strategic merge patch or a JSON patch, which applies to one object at a time. It is safe for concurrent use.
type Patch struct {
	// Either mergePatch or operations is set.
	mergePatch *resource.Resource
	operations string
	options    PatchOptions

	names               *types.SelectorRegex
	labels, annotations labels.Selector
}

// NewPatch returns the patch for content, the decoded JSON of an object or of a list of operations.
// If target is nil, the object's kind and name select the target. Errors quote no value.
func NewPatch(content any, target *PatchTarget, options PatchOptions) (*Patch, error) {
	p := &Patch{options: options}
	switch content := content.(type) {
	case []any:
		encoded, _ := json.Marshal(content) // decoded JSON always encodes
		if p.operations = string(encoded); target == nil {
			return nil, errors.New("a JSON patch needs a target")
		}
	case map[string]any:
		node, err := kyaml.FromMap(content)
		if err != nil {
			return nil, errors.New("the patch cannot be converted to YAML")
		}
		if p.mergePatch = (&resource.Resource{RNode: *node}); target == nil {
			if target = newExactTarget(p.mergePatch); target.Kind == "" || target.Name == "" {
				return nil, errors.New("a patch without a target needs kind and metadata.name")
			}
		}
	default:
		return nil, errors.New("a patch must be an object, or a list of JSON patch operations")
	}
	return p, p.setTarget(target)
}

func newExactTarget(patch *resource.Resource) *PatchTarget {
	return &PatchTarget{
		Group: regexp.QuoteMeta(patch.GetGvk().Group), Kind: patch.GetKind(), Name: regexp.QuoteMeta(patch.GetName()), Namespace: patch.GetNamespace(),
	}
}

func (p *Patch) setTarget(target *PatchTarget) error {
	selector := &types.Selector{}
	selector.Group, selector.Version, selector.Kind, selector.Name, selector.Namespace = target.Group, target.Version, target.Kind, target.Name, target.Namespace
	var errs [3]error
	p.names, errs[0] = types.NewSelectorRegex(selector)
	p.labels, errs[1] = labels.Parse(target.LabelSelector)
	p.annotations, errs[2] = labels.Parse(target.AnnotationSelector)
	if err := errors.Join(errs[:]...); err != nil {
		return fmt.Errorf("the target is invalid: %w", err)
	}
	return nil
}

// Matches reports whether p selects object. One without a namespace is in defaultNamespace or, if that is "", in any.
func (p *Patch) Matches(object *yaml.Node, defaultNamespace string) bool {
	target := &resource.Resource{RNode: *kyaml.NewRNode(object)}
	namespace := cmp.Or(target.GetNamespace(), defaultNamespace)
	return p.names.MatchGvk(target.GetGvk()) && p.names.MatchName(target.GetName()) && (namespace == "" || p.names.MatchNamespace(namespace)) &&
		p.labels.Matches(labels.Set(target.GetLabels())) && p.annotations.Matches(labels.Set(target.GetAnnotations()))
}

// Apply returns object with p applied, or nil if p deletes it. It may modify object. Its error quotes no value.
func (p *Patch) Apply(object *yaml.Node) (patched *yaml.Node, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library panics on some malformed patches
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = errors.New(cmp.Or(safeMessagePattern.FindString(err.Error()), "the patch does not fit the structure of the object"))
		}
	}()
	target := &resource.Resource{RNode: *kyaml.NewRNode(object)}
	if p.mergePatch == nil {
		err = target.ApplyFilter(patchjson6902.Filter{Patch: p.operations})
		return target.YNode(), err
	}
	patch := p.mergePatch.DeepCopy()
	patch.SetGvk(target.GetGvk())
	if err := target.ApplySmPatch(patch); err != nil || target.IsNilOrEmpty() {
		return nil, err
	}
	if name := p.mergePatch.GetName(); p.options.AllowNameChange && name != "" {
		err = target.SetName(name)
	}
	return target.YNode(), err
}
