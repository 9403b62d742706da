package policy

import (
	"testing"
	"time"

	"github.com/gkeup/gkeup/internal/report"
)

func TestPatterns_MatchWildcardsAndExactNames(t *testing.T) {
	claim, cluster := report.Ref{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data-0"}, report.Ref{Kind: "Cluster", Name: "prod"}
	for _, tc := range []struct {
		pattern          string
		ref              report.Ref
		isMatch, isExact bool
	}{
		{"persistentvolumeclaim/data-*", claim, true, false},
		{"shop/PersistentVolumeClaim/data-0", claim, true, true},
		{"other/*/*", claim, false, false},
		{"Secret/*", claim, false, false},
		{"Cluster/prod", cluster, true, true},
		{"Cluster/*", cluster, true, false},
		{"*/prod", cluster, true, false},
		{"Cluster/prod-2", cluster, false, false},
	} {
		pattern, err := ParsePattern(tc.pattern)
		patterns := Patterns{pattern}
		if err != nil || patterns.MatchesRef(tc.ref) != tc.isMatch || patterns.HasExactRef(tc.ref) != tc.isExact {
			t.Errorf("%s on %s: MatchesRef is %t, HasExactRef is %t, error %v", tc.pattern, tc.ref, patterns.MatchesRef(tc.ref), patterns.HasExactRef(tc.ref), err)
		}
	}
	for _, invalid := range []string{"prod", "*", "Cluster/", "a/b/c/d", "Job/[a", "PersistentVolumeClaim/***", "***/Job/a", "Job/data-***-0"} {
		if _, err := ParsePattern(invalid); err == nil {
			t.Errorf("%q was accepted", invalid)
		}
	}
}

func TestComputeExpiry(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var none time.Time
	soon, hour := now.Add(time.Minute), TTL(time.Hour)
	for name, tc := range map[string]struct {
		ttl       TTL
		current   time.Time
		exists    bool
		expected  time.Time
		isIgnored bool
	}{
		"set on creation":             {hour, none, false, now.Add(time.Hour), false},
		"renewed":                     {hour, soon, true, now.Add(time.Hour), false},
		"kept without a ttl":          {0, soon, true, soon, false},
		"cleared":                     {Never, soon, true, none, false},
		"ignored for a permanent one": {hour, none, true, none, true},
	} {
		if actual, isIgnored := tc.ttl.ComputeExpiry(tc.current, tc.exists, now); !actual.Equal(tc.expected) || isIgnored != tc.isIgnored {
			t.Errorf("%s: expected %v, %t; actual %v, %t", name, tc.expected, tc.isIgnored, actual, isIgnored)
		}
	}
	if IsExpired(none, now) || IsExpired(soon, now) || !IsExpired(now, soon) {
		t.Error("expected IsExpired only for an expiry that is set and in the past")
	}
}

func TestCheckDeletion(t *testing.T) {
	newTarget := func(group, kind string, isCustom bool) Target {
		return Target{Kind: kind, Name: "main", Group: group, IsCustom: isCustom}
	}
	for _, tc := range []struct {
		target    Target
		pattern   string
		isAllowed bool
	}{
		{newTarget("apps", "Deployment", false), "Other/*", true},
		{newTarget("", "PersistentVolumeClaim", false), "StatefulSet/*", false},
		{newTarget("", "PersistentVolumeClaim", false), "*/*", true},
		{newTarget("snapshot.storage.k8s.io", "VolumeSnapshot", true), "Other/*", false},
		{newTarget("sql.cnrm.cloud.google.com", "SQLInstance", true), "Other/*", false},
		{newTarget("gateway.networking.k8s.io", "HTTPRoute", true), "Other/*", true},
		{newTarget("monitoring.coreos.com", "Prometheus", true), "Other/*", false},
		{newTarget(GKEGroup, "Cluster", false), "Cluster/*", false},
		{newTarget(GKEGroup, "Cluster", false), "Cluster/main", true},
		{newTarget("postgresql.cnpg.io", "Cluster", true), "Cluster/*", true},
		{Target{Kind: "Service", Name: "main", IsInUse: true}, "Other/*", false},
		{Target{Kind: "Namespace", Name: "main", IsEphemeral: true}, "Other/*", true},
		{Target{Kind: "Secret", Name: "main", IsEphemeral: true, HasKeepAnnotation: true}, "*/*", false},
	} {
		pattern, _ := ParsePattern(tc.pattern)
		if denial := (Deletions{Patterns{pattern}}).CheckDeletion(tc.target); (denial == nil) != tc.isAllowed {
			t.Errorf("%s with %s: expected allowed=%t, actual denial %v", tc.target.Ref, tc.pattern, tc.isAllowed, denial)
		}
	}
}
