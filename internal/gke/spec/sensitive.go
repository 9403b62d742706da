package spec

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// sensitiveLabel is the cluster resource label that lists the fields which have held a secret input, so that later runs
	// mask their old values. Its value is the hashes of their paths, joined by hyphens, or allFields if those do not fit.
	sensitiveLabel = "gkeup-sensitive"
	allFields      = "all"
	maxLabelLength = 63
)

var nonAlphanumericPattern = regexp.MustCompile(`[^A-Za-z0-9]+`)

func hashFieldPath(kind, path string) string {
	return fmt.Sprintf("%.2x", sha256.Sum256([]byte(kind+"."+path)))
}

// replaceSensitiveValues replaces the fields of cluster and its pools that label, the value of sensitiveLabel, lists.
func replaceSensitiveValues(cluster Message, label string) {
	replaceFields(clusterSchema, cluster, "", func(path string) bool { return strings.Contains(label, hashFieldPath("Cluster", path)) }, label == allFields)
	for _, pool := range getList[Message](cluster, "nodePools") {
		replaceFields(poolSchema, pool, "", func(path string) bool { return strings.Contains(label, hashFieldPath("NodePool", path)) }, label == allFields)
	}
}

// replaceFields sets the listed fields of message, which is at path, to a placeholder. With includesAllText, it also sets each free-form string.
func replaceFields(parent schema.Field, message Message, path string, isListed func(path string) bool, includesAllText bool) {
	for name, value := range message {
		field, fieldPath := parent.GetElement(), schema.JoinPath(path, name)
		if !parent.IsMap {
			field = parent.GetField(name)
		}
		isText := field.Type == schema.String && field.Enum == nil || field.IsList && field.GetElement().IsMessage()
		switch child, isMessage := value.(Message); {
		case fieldPath == "nodePools" || fieldPath == "name":
		case isMessage:
			replaceFields(field, child, fieldPath, isListed, includesAllText)
		case isListed(fieldPath) || includesAllText && isText:
			message[name] = "${" + strings.ToUpper(nonAlphanumericPattern.ReplaceAllString(fieldPath, "_")) + "}"
		}
	}
}

// computeSensitiveLabel returns the live value of sensitiveLabel, extended by the declared fields that contain a secret input.
func (p *planner) computeSensitiveLabel() string {
	hashes := strings.FieldsFunc(getString(p.cluster.live, "resourceLabels."+sensitiveLabel), func(r rune) bool { return r == '-' })
	for _, r := range append(p.listDeclaredPools(), p.cluster) {
		for _, field := range rules.DiffValues(r.root, r.desired, nil, "") {
			if p.ContainsSecret != nil && field.Path != "nodePools" && p.ContainsSecret(schema.FormatValue(field.To)) {
				hashes = append(hashes, hashFieldPath(r.ref.Kind, field.Path))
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
	if field.From != nil && (r.sensitiveFields == allFields || strings.Contains(r.sensitiveFields, hashFieldPath(r.ref.Kind, field.Path))) {
		field.From = report.MaskedValue
	}
	return field
}
