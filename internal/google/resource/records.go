package resource

import (
	"context"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/task"
)

// recordSet is a Document of the DNS record kind, with the requests that are particular to Cloud DNS.
type recordSet struct{ Document }

// A record set has no description. Its marker is in a second record set of type TXT, which the same atomic change creates and deletes.

const (
	defaultRecordTTL = 300.0
	// These fields, and "description", are added to the live message of a record set. absentField is set if only its marker exists.
	markerRecordField = "gkeup.markerRecord"
	absentField       = "gkeup.absent"
)

var (
	recordNamePattern  = regexp.MustCompile(`^(\*\.)?([-\w]{1,63}\.)+$`)
	recordTypePattern  = regexp.MustCompile(`^[A-Z][A-Z0-9]*$`)
	placeholderPattern = regexp.MustCompile(`\$\{(\w+)\}`)
)

// validateRecord also normalizes the name, which ends with a dot.
func (d *Document) validateRecord() {
	addErrorf, recordType := d.decoder.AddErrorf, getString(d.spec, "type")
	if name := getString(d.spec, "name"); name != "" {
		d.spec["name"] = strings.ToLower(strings.TrimSuffix(name, ".")) + "."
		if !recordNamePattern.MatchString(getString(d.spec, "name")) {
			addErrorf("name", "", "is %q, but must be a DNS name such as www.example.com.", name)
		}
	}
	if recordType != "" && !recordTypePattern.MatchString(recordType) {
		addErrorf("type", "", "is %q, but must be a record type such as A or CNAME", recordType)
	}
	if (len(getList[string](d.spec, "rrdatas")) == 0) == (d.spec["routingPolicy"] == nil) {
		addErrorf("", "", "needs either rrdatas or routingPolicy")
	}
	for index, data := range getList[string](d.spec, "rrdatas") {
		address, err := netip.ParseAddr(data)
		switch path := schema.JoinIndex("rrdatas", index); {
		case placeholderPattern.MatchString(data):
		case recordType == "A" && !address.Is4(), recordType == "AAAA" && (err != nil || address.Is4()):
			addErrorf(path, "", "is %q, but must be an IP address for a record of type %s", data, recordType)
		case recordType == "CNAME" && !strings.HasSuffix(data, "."):
			addErrorf(path, "", "is %q, but must end with a dot", data)
		}
	}
}

// normalizeRecordData returns data as Cloud DNS stores it. Unquoted text would be split at its spaces.
func normalizeRecordData(recordType, data string) string {
	if recordType == "TXT" && !strings.HasPrefix(data, `"`) {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(data) + `"`
	}
	if address, err := netip.ParseAddr(data); err == nil {
		return address.String()
	}
	return data
}

// listPlaceholders returns the names of the outputs that a record set uses.
func (d Document) listPlaceholders() (names []string) {
	if d.kind == recordKind {
		for _, match := range placeholderPattern.FindAllStringSubmatch(schema.FormatValue(d.spec), -1) {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// expandOutputs returns d with the non-empty values of outputs in place of their placeholders.
func (d Document) expandOutputs(outputs map[string]string) Document {
	d.spec = schema.CastOrZero[message](schema.CopySettable(d.getRootField(), d.spec))
	d.visitStrings(d.spec, func(_ schema.Field, text string) string {
		return placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string {
			if value := outputs[strings.Trim(placeholder, "${}")]; value != "" {
				return value
			}
			return placeholder
		})
	})
	d.normalizeMessage(d.spec)
	return d
}

// formatMarkerName returns the name of the TXT record set that marks record. It is a stored format.
func formatMarkerName(record message) string {
	prefix := "_gkeup-" + strings.ToLower(getString(record, "type"))
	if parent, isWildcard := strings.CutPrefix(getString(record, "name"), "*."); isWildcard {
		return prefix + "-wildcard." + parent
	}
	return prefix + "." + getString(record, "name")
}

// attachMarker returns record with the fields that are derived from markerRecord. Either may be nil.
func attachMarker(record, markerRecord message) message {
	if markerRecord == nil {
		return record
	}
	if record == nil {
		record = message{absentField: true}
	}
	record[markerRecordField] = markerRecord
	record["description"] = strings.Trim(strings.Join(getList[string](markerRecord, "rrdatas"), ""), `"`)
	return record
}

func (d recordSet) getZonePath() string { return strings.TrimSuffix(d.getCollectionPath(), "/rrsets") }

func (d recordSet) readRecord(ctx context.Context, c *client.Client) (message, error) {
	paths := []string{d.getPath(), d.getCollectionPath() + "/" + formatMarkerName(d.spec) + "/TXT"}
	records, err := task.MapConcurrently(ctx, paths, func(path string) (message, error) { return d.readPath(ctx, c, path) })
	return attachMarker(records[0], records[1]), getFirstFailure(err)
}

// checkZone returns an error unless the zone exists and can contain the record set.
func (d recordSet) checkZone(ctx context.Context, c *client.Client) error {
	zone, err := client.Get[struct{ DNSName string }](ctx, c, client.DNS, d.getZonePath())
	switch {
	case client.IsNotFound(err):
		return d.newError("", "metadata.zone is the name of an existing zone: gcloud dns managed-zones list --project "+d.project,
			"%s does not exist", d.getZonePath())
	case err == nil && !strings.HasSuffix("."+getString(d.spec, "name"), "."+zone.DNSName):
		return d.newError("name", "", "spec.name is %s, but the zone %s serves %s", d.spec["name"], d.parent, zone.DNSName)
	}
	return d.wrapReadError("read its zone", d.kind.readRole, err)
}

// planRecordCreation returns the path and body of a change. The description in desired holds the marker, and live is nil or a stale marker.
func (d recordSet) planRecordCreation(desired, live message) (path string, body message) {
	text := d.name + " " + getString(desired, "description")
	markerRecord := message{"name": formatMarkerName(d.spec), "type": "TXT", "ttl": defaultRecordTTL, "rrdatas": []any{normalizeRecordData("TXT", text)}}
	body = message{"additions": []any{d.getPatchedRecord(message{"ttl": defaultRecordTTL}), markerRecord}}
	if live != nil {
		body["deletions"] = []any{live[markerRecordField]}
	}
	return d.getZonePath() + "/changes", body
}

// planRecordDeletion returns the path and body of a change, which fails if the record set no longer equals live.
func (d recordSet) planRecordDeletion(live message) (path string, body message) {
	return d.getZonePath() + "/changes", message{"deletions": []any{schema.CopySettable(d.getRootField(), live), live[markerRecordField]}}
}

// getPatchedRecord returns the spec with the ttl of live as a default.
func (d recordSet) getPatchedRecord(live message) message {
	record := message{"ttl": live["ttl"]}
	maps.Copy(record, d.spec)
	return record
}
