package spec

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/report"
)

const (
	// sensitiveLabel is the cluster resource label that lists the fields which have held a secret input, so that later runs
	// mask their old values. Its value is the hashes of their paths, joined by hyphens, or allFields if those do not fit.
	sensitiveLabel = "gkeup-sensitive"
	allFields      = "all"
	maxLabelLength = 63
)

func (r *resource) hashFieldPath(path string) string {
	return fmt.Sprintf("%.2x", sha256.Sum256([]byte(r.ref.Kind+"."+path)))
}

// computeSensitiveLabel returns the live value of sensitiveLabel, extended by the declared fields that contain a secret input.
func (p *planner) computeSensitiveLabel() string {
	hashes := strings.FieldsFunc(getString(p.cluster.live, "resourceLabels."+sensitiveLabel), func(r rune) bool { return r == '-' })
	for _, r := range append(p.listDeclaredPools(), p.cluster) {
		for _, field := range diffValues(r.root, r.desired, nil, "") {
			if p.ContainsSecret != nil && field.Path != "nodePools" && p.ContainsSecret(formatValue(field.To)) {
				hashes = append(hashes, r.hashFieldPath(field.Path))
			}
		}
	}
	slices.Sort(hashes)
	label := strings.Join(slices.Compact(hashes), "-")
	if len(label) > maxLabelLength || slices.Contains(hashes, allFields) {
		return allFields
	}
	return label
}

// maskOldValue returns field without its old value if that may be a secret.
func (r *resource) maskOldValue(field report.Field) report.Field {
	if field.From != nil && (r.sensitiveFields == allFields || strings.Contains(r.sensitiveFields, r.hashFieldPath(field.Path))) {
		field.From = report.MaskedValue
	}
	return field
}
