package resource

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// This file describes how responses differ from the requests that produced them. Its tables are indexed by field ID.

var rules = schema.Rules{
	ImpliedValues: map[string]any{
		"Network.mtu": 1460.0, "Address.ipVersion": "IPV4", "SubnetworkSecondaryRange.ipVersion": "IPV4", "RouterNat.type": "PUBLIC",
		"RouterNat.icmpIdleTimeoutSec": 30.0, "RouterNat.udpIdleTimeoutSec": 30.0, "RouterNat.tcpTransitoryIdleTimeoutSec": 30.0,
		"RouterNat.tcpEstablishedIdleTimeoutSec": 1200.0, "RouterNat.tcpTimeWaitTimeoutSec": 120.0,
		"WorkloadIdentityPool.mode": "FEDERATION_ONLY",
	},
	InputOnlyFields: map[string]bool{"Network.params": true, "Subnetwork.params": true, "Router.params": true, "RouterMd5AuthenticationKey.key": true},
	OrderedLists:    map[string]bool{"RRSetRoutingPolicyWrrPolicy.items": true},
	IsUnspecified: func(field schema.Field, desired any) bool {
		return desired == nil || field.Enum != nil && !field.IsList && strings.Contains(schema.CastOrZero[string](desired), "UNSPECIFIED")
	},
	IsStringEquivalent: func(_ schema.Field, desired, live string) bool { return desired == live },
	IsServerEntry:      isServerEntry,
	MergeValues:        mergeValues,
}

// listKeys has the key of each list that other writers share: GKE adds ranges to a subnetwork, and a router can have the
// NAT gateways of several teams. An entry that the document lacks is sent back unmodified.
var listKeys = map[string]string{
	"Subnetwork.secondaryIpRanges": "rangeName",
	"Router.nats":                  "name", "Router.bgpPeers": "name", "Router.interfaces": "name", "Router.md5AuthenticationKeys": "name",
}

// immutableEntryFields are the fields of a keyed list's entry that an update cannot change.
var immutableEntryFields = map[string]bool{
	"SubnetworkSecondaryRange.ipCidrRange": true, "SubnetworkSecondaryRange.reservedInternalRange": true,
	"RouterNat.type": true, "RouterNat.endpointTypes": true,
}

// referencedKinds has the kind that each reference field names.
var referencedKinds = map[string]*kind{
	"Subnetwork.network": networkKind, "Router.network": networkKind, "Address.network": networkKind,
	"Address.subnetwork": subnetworkKind, "RouterNatSubnetworkToNat.name": subnetworkKind, "RouterNatSubnetworkToNat64.name": subnetworkKind,
	"RouterNat.natIps": addressKind, "RouterNat.drainNatIps": addressKind, "RouterNatRuleAction.sourceNatActiveIps": addressKind,
}

func isServerEntry(field schema.Field, entry any) bool {
	key := schema.CastOrZero[string](entry)
	return strings.HasSuffix(field.ID, ".labels") && (strings.HasPrefix(key, "goog-") || key == permanentLabel)
}

// visitStrings replaces each string in m, the resource's message, with the result of visit.
func (d Document) visitStrings(m message, visit func(field schema.Field, value string) string) {
	schema.VisitMessages(d.getRootField(), m, "", func(parent schema.Field, m message, _ string) {
		for name, value := range m {
			if text, isString := value.(string); isString {
				m[name] = visit(parent.GetField(name), text)
			}
			list := schema.CastOrZero[[]any](value)
			for index, element := range list {
				if text, isString := element.(string); isString {
					list[index] = visit(parent.GetField(name), text)
				}
			}
		}
	})
}

// normalizeMessage rewrites the desired or live message m to the form in which the two are compared, and returns it.
func (d Document) normalizeMessage(m message) message {
	d.visitStrings(m, func(field schema.Field, value string) string {
		referencedKind := referencedKinds[field.ID]
		switch {
		case strings.HasSuffix(field.ID, ".rrdatas"):
			return normalizeRecordData(getString(m, "type"), value)
		case strings.HasSuffix(field.ID, ".description"), value == "":
		case referencedKind != nil && !strings.Contains(value, "/"):
			return referencedKind.getCollectionPath(d.project, d.parent) + "/" + value
		case referencedKind != nil && !strings.Contains(value, "projects/"):
			return "projects/" + d.project + "/" + value
		case field.API == "compute" && strings.Contains(value, "/projects/"): // a URL, with or without its scheme
			return value[strings.Index(value, "/projects/")+1:]
		}
		return value
	})
	for id, cleanupPolicy := range schema.CastOrZero[message](m["cleanupPolicies"]) {
		schema.CastOrZero[message](cleanupPolicy)["id"] = id
	}
	return m
}

// listReferences returns the paths of the resources that m, a normalized message of the resource, depends on.
func (d Document) listReferences(m message) (paths []string) {
	d.visitStrings(m, func(field schema.Field, value string) string {
		if referencedKinds[field.ID] != nil {
			paths = append(paths, value)
		}
		return value
	})
	if d.kind == providerKind {
		paths = append(paths, strings.TrimSuffix(d.getCollectionPath(), "/providers"))
	}
	return paths
}

// findEntry returns the entry of list that has the same value at key as entry, or nil.
func findEntry(list any, key string, entry any) message {
	for _, candidate := range schema.CastOrZero[[]any](list) {
		if schema.CastOrZero[message](candidate)[key] == schema.CastOrZero[message](entry)[key] {
			return schema.CastOrZero[message](candidate)
		}
	}
	return nil
}

// diffField returns the differences below the top-level field name, and those of them that no update can resolve.
func (d Document) diffField(name string, desired, live any) (diffs, immutableDiffs []report.Field) {
	field := d.getRootField().GetField(name)
	key := listKeys[field.ID]
	if key == "" {
		diffs = rules.DiffValues(field, desired, live, name)
		if !d.kind.isMutable(name) || name == "ipCidrRange" && !isRangeExpansion(desired, live) {
			return diffs, diffs
		}
		return diffs, nil
	}
	for _, element := range schema.CastOrZero[[]any](desired) {
		entry, liveEntry := schema.CastOrZero[message](element), findEntry(live, key, element)
		path := name + "[" + getString(entry, key) + "]"
		if liveEntry == nil {
			diffs = append(diffs, report.Field{Path: path, To: entry})
			continue
		}
		for _, child := range schema.GetSortedKeys(entry) {
			childDiffs := rules.DiffValues(field.GetField(child), entry[child], liveEntry[child], path+"."+child)
			diffs = append(diffs, childDiffs...)
			if immutableEntryFields[field.GetField(child).ID] {
				immutableDiffs = append(immutableDiffs, childDiffs...)
			}
		}
	}
	return diffs, immutableDiffs
}

// isRangeExpansion reports whether the IP range desired contains live.
func isRangeExpansion(desired, live any) bool {
	desiredRange, desiredErr := netip.ParsePrefix(schema.CastOrZero[string](desired))
	liveRange, liveErr := netip.ParsePrefix(schema.CastOrZero[string](live))
	return cmp.Or(desiredErr, liveErr) == nil && desiredRange.Bits() <= liveRange.Bits() && desiredRange.Contains(liveRange.Addr())
}

// mergeValues returns live, overridden by desired. It retains the fields that the schema lacks, because an update replaces a whole list.
func mergeValues(field schema.Field, desired, live any) any {
	switch key := listKeys[field.ID]; {
	case field.IsList && key != "":
		merged := slices.Clone(schema.CastOrZero[[]any](live))
		for _, entry := range schema.CastOrZero[[]any](desired) {
			index := slices.IndexFunc(merged, func(other any) bool {
				return schema.CastOrZero[message](other)[key] == schema.CastOrZero[message](entry)[key]
			})
			if index < 0 {
				merged = append(merged, entry)
			} else {
				merged[index] = mergeValues(field.GetElement(), entry, merged[index])
			}
		}
		return merged
	case field.IsMap, field.IsMessage():
		merged := message{}
		maps.Copy(merged, schema.CastOrZero[message](live))
		for name := range merged {
			if field.IsMap && !isServerEntry(field, name) {
				delete(merged, name)
			}
		}
		for name, value := range schema.CastOrZero[message](desired) {
			child := field.GetField(name)
			if field.IsMap {
				child = field.GetElement()
			}
			merged[name] = mergeValues(child, value, merged[name])
		}
		return merged
	}
	return desired
}
