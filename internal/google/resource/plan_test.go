package resource

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	networkDocument    = "Network name: shop"
	subnetworkDocument = "Subnetwork name: nodes, location: us-east1 | network: shop, ipCidrRange: 10.0.0.0/20"
	accountDocument    = "IAMServiceAccount name: worker"
	workerGrant        = "IAMMember name: worker | member: IAMServiceAccount/worker, roles: [roles/viewer]"
	recordDocument     = "ResourceRecordSet name: www, zone: main | name: www.example.com, type: A, rrdatas: [192.0.2.1]"

	networkPath    = "global/networks/shop"
	subnetworkPath = "regions/us-east1/subnetworks/nodes"
	accountPath    = "serviceAccounts/worker@acme.iam.gserviceaccount.com"
	repositoryPath = "locations/us/repositories/images"

	liveSubnetwork = "network: 'https://www.googleapis.com/compute/v1/projects/acme/global/networks/shop', ipCidrRange: 10.0.0.0/20, fingerprint: f"
	owned          = "description: '[gkeup]'"
	ephemeral      = "description: '[gkeup ephemeral]'"
	workerBinding  = "{role: roles/viewer, members: ['serviceAccount:worker@acme.iam.gserviceaccount.com', 'user:a@example.com']}"
)

func TestBuildPlan_Creations(t *testing.T) {
	assertPlans(t, []planCase{
		{name: "dependencies", documents: []string{recordDocument, workerGrant, subnetworkDocument, accountDocument, networkDocument}, live: map[string]string{PolicySuffix: "etag: e"},
			options: Options{Owner: Owner{"acme/us-east1/shop", "web/app"}, IsEphemeral: true}, expected: []string{
				"0 [] POST global/networks {autoCreateSubnetworks:false,description:[gkeup cluster=acme/us-east1/shop release=web/app ephemeral],name:shop}",
				"0 [0] POST regions/us-east1/subnetworks {description:[gkeup cluster=acme/us-east1/shop release=web/app ephemeral],ipCidrRange:10.0.0.0/20,name:nodes,network:global/networks/shop}",
				"0 [] POST serviceAccounts {accountId:worker,serviceAccount:{description:[gkeup cluster=acme/us-east1/shop release=web/app ephemeral]}}",
				"2 [] POST managedZones/main/changes {additions:[{name:www.example.com.,rrdatas:[192.0.2.1],ttl:300,type:A}," +
					"{name:_gkeup-a.www.example.com.,rrdatas:[www [gkeup cluster=acme/us-east1/shop release=web/app ephemeral]],ttl:300,type:TXT}]}",
				"0 [2] POST projects/acme:setIamPolicy {policy:{bindings:[{members:[serviceAccount:worker@],role:roles/viewer}],etag:e,version:3}}",
			}},
		{name: "Workload Identity follows the cluster", documents: []string{"IAMMember name: a | member: 'serviceAccount:acme.svc.id.goog[n/a]', roles: [roles/viewer]"},
			live:     map[string]string{PolicySuffix: "etag: e"},
			expected: []string{"1 [] POST projects/acme:setIamPolicy {policy:{bindings:[{members:[serviceAccount:acme.svc.id.goog[n/a]],role:roles/viewer}],etag:e,version:3}}"}},
		{name: "a conditional binding does not satisfy an unconditional grant", documents: []string{"IAMMember name: a | member: 'user:a@example.com', roles: [roles/viewer]"},
			live: map[string]string{PolicySuffix: "etag: e, newField: 1, bindings: [{role: roles/viewer, members: ['user:a@example.com'], condition: {title: t, expression: x, location: l}}]"},
			expected: []string{"1 [] POST projects/acme:setIamPolicy {policy:{bindings:[{condition:{expression:x,location:l,title:t},members:[user:a@example.com],role:roles/viewer}," +
				"{members:[user:a@example.com],role:roles/viewer}],etag:e,newField:1,version:3}}"}},
		{name: "email addresses ignore case", documents: []string{"IAMMember name: a | member: 'user:A@example.com', roles: [roles/viewer]"},
			live: map[string]string{PolicySuffix: "bindings: [" + workerBinding + "]"}},
		{name: "a policy of an absent resource", documents: []string{"IAMMember name: a | resource: projects/acme/secrets/s, member: allUsers, roles: [roles/viewer]"},
			expected: []string{"reject r.yaml:1: IAMMember/a: projects/acme/secrets/s does not exist"}},
		{name: "a deleted pool of the owner", documents: []string{"WorkloadIdentityPool name: github"},
			live:     map[string]string{"locations/global/workloadIdentityPools/github": "state: DELETED, " + owned},
			expected: []string{"0 [] POST locations/global/workloadIdentityPools/github:undelete {}"}},
		{name: "another deleted pool", documents: []string{"WorkloadIdentityPool name: github"}, live: map[string]string{"locations/global/workloadIdentityPools/github": "state: DELETED"},
			expected: []string{"reject r.yaml:1: WorkloadIdentityPool/github: was deleted less than 30 days ago, so its name is reserved"}},
	})
}

func TestBuildPlan_Updates(t *testing.T) {
	const cleanup = "Repository name: images, location: us | format: DOCKER, cleanupPolicies: {old: {action: DELETE}}"
	assertPlans(t, []planCase{
		{name: "GKE's range is sent back", documents: []string{subnetworkDocument + ", secondaryIpRanges: [{rangeName: more, ipCidrRange: 10.8.0.0/20}]"},
			live:     map[string]string{subnetworkPath: liveSubnetwork + ", secondaryIpRanges: [{rangeName: gke-pods, newField: 1}]"},
			expected: []string{"0 [] PATCH " + subnetworkPath + " {fingerprint:f,secondaryIpRanges:[{newField:1,rangeName:gke-pods},{ipCidrRange:10.8.0.0/20,rangeName:more}]}"}},
		{name: "a range grows", documents: []string{"Subnetwork name: nodes, location: us-east1 | network: shop, ipCidrRange: 10.0.0.0/16"},
			live: map[string]string{subnetworkPath: liveSubnetwork}, expected: []string{"0 [] POST " + subnetworkPath + "/expandIpCidrRange {ipCidrRange:10.0.0.0/16}"}},
		{name: "immutable fields", documents: []string{"Subnetwork name: nodes, location: us-east1 | network: shop, ipCidrRange: 10.0.0.0/24, secondaryIpRanges: [{rangeName: a, ipCidrRange: 10.8.0.0/20}]"},
			live: map[string]string{subnetworkPath: liveSubnetwork + ", secondaryIpRanges: [{rangeName: a, ipCidrRange: 10.9.0.0/20}]"}, expected: []string{
				`reject r.yaml:1: Subnetwork/nodes: ipCidrRange (from "10.0.0.0/20" to "10.0.0.0/24") cannot change in place`,
				`reject r.yaml:1: Subnetwork/nodes: secondaryIpRanges[a].ipCidrRange (from "10.9.0.0/20" to "10.8.0.0/20") cannot change in place`,
			}},
		{name: "an undeclared NAT gateway", documents: []string{"Router name: r, location: us-east1 | network: shop, nats: [{name: a, udpIdleTimeoutSec: 40, icmpIdleTimeoutSec: 30}]"},
			live: map[string]string{"regions/us-east1/routers/r": "network: shop, nats: [{name: b}, {name: a, minPortsPerVm: 64}], " + owned}, expected: []string{
				"0 [] PATCH regions/us-east1/routers/r {nats:[{name:b},{icmpIdleTimeoutSec:30,minPortsPerVm:64,name:a,udpIdleTimeoutSec:40}]}",
				"warn Router/r: nats[b] is not in the document and is retained; declare it, or remove it with gcloud",
			}},
		{name: "a description retains its marker", documents: []string{accountDocument + " | description: new"}, live: map[string]string{accountPath: "description: 'old [gkeup]'"},
			expected: []string{"0 [] PATCH serviceAccounts/worker@ {serviceAccount:{description:new [gkeup]},updateMask:description}"}},
		{name: "an unmarked resource gets no marker", documents: []string{accountDocument + " | description: new"}, live: map[string]string{accountPath: ""},
			expected: []string{"0 [] PATCH serviceAccounts/worker@ {serviceAccount:{description:new},updateMask:description}"}},
		{name: "another owner", documents: []string{networkDocument + " | mtu: 1500"}, live: map[string]string{networkPath: "description: '[gkeup release=a/b]'"},
			expected: []string{"reject r.yaml:1: Network/shop: would be changed, but another run owns it: [gkeup release=a/b]"}},
		{name: "another owner, with adopt", documents: []string{networkDocument + " | mtu: 1500"}, live: map[string]string{networkPath: "description: '[gkeup release=a/b]'"},
			options: Options{Adopt: true}, expected: []string{"0 [] PATCH " + networkPath + " {mtu:1500}"}},
		{name: "a cleanup policy", documents: []string{cleanup}, live: map[string]string{repositoryPath: "format: DOCKER"}, allowDelete: "Repository/*",
			expected: []string{"reject r.yaml:1: Repository/images: the changed cleanup policies can delete images"}},
		{name: "an allowed cleanup policy", documents: []string{cleanup}, live: map[string]string{repositoryPath: "format: DOCKER"}, allowDelete: "Repository/images",
			expected: []string{"0 [] PATCH " + repositoryPath + "?updateMask=cleanupPolicies {cleanupPolicies:{old:{action:DELETE,id:old}}}"}},
		{name: "ttl: never", documents: []string{"Address name: ip", "Repository name: images, location: us | format: DOCKER"}, options: Options{MakesPermanent: true},
			live: map[string]string{"global/addresses/ip": "labels: {a: b}, labelFingerprint: f, " + ephemeral, repositoryPath: "format: DOCKER, " + ephemeral}, expected: []string{
				"0 [] POST global/addresses/ip/setLabels {labelFingerprint:f,labels:{a:b,gkeup-permanent:true}}",
				"0 [] PATCH " + repositoryPath + "?updateMask=description {description:[gkeup]}",
			}},
		{name: "equivalent record data", documents: []string{
			"ResourceRecordSet name: a, zone: z | name: A.example.com, type: AAAA, rrdatas: ['2001:DB8:0::2', '2001:db8::1']",
			"ResourceRecordSet name: b, zone: z | name: a.example.com, type: TXT, rrdatas: [v=spf1 -all]",
		}, live: map[string]string{
			"managedZones/z/rrsets/a.example.com./AAAA": "name: a.example.com., type: AAAA, ttl: 60, rrdatas: ['2001:db8::1', '2001:db8:0:0:0:0:0:2']",
			"managedZones/z/rrsets/a.example.com./TXT":  `name: a.example.com., type: TXT, rrdatas: ['"v=spf1 -all"']`,
		}},
	})
}

func TestBuildPlan_Deletions(t *testing.T) {
	destroy, ephemeralDestroy := Options{IsDestroy: true}, Options{IsDestroy: true, IsEphemeral: true}
	network := []string{networkDocument, subnetworkDocument}
	groupGrant := Grant{Name: "a", Resource: "projects/acme", Member: "user:a@example.com", Role: "roles/viewer"}
	assertPlans(t, []planCase{
		{name: "reverse order", documents: network, options: ephemeralDestroy, live: map[string]string{networkPath: ephemeral, subnetworkPath: liveSubnetwork + ", " + ephemeral},
			expected: []string{"3 [] DELETE " + subnetworkPath, "3 [0] DELETE " + networkPath}},
		{name: "a wildcard", documents: network, options: destroy, allowDelete: "Network/shop */*",
			live: map[string]string{networkPath: owned, subnetworkPath: liveSubnetwork + ", " + owned}, expected: []string{
				"warn Subnetwork/nodes: is retained; to delete it, add Subnetwork/nodes to allow_delete", "warn Network/shop: is retained: Subnetwork/nodes uses it",
			}},
		{name: "no marker", documents: network[:1], options: ephemeralDestroy, allowDelete: "Network/shop", live: map[string]string{networkPath: ""},
			expected: []string{"warn Network/shop: is retained: this run's owner did not create it"}},
		{name: "a permanent cluster", documents: network[:1], options: destroy, live: map[string]string{networkPath: ephemeral},
			expected: []string{"warn Network/shop: is retained; to delete it, add Network/shop to allow_delete"}},
		{name: "a remaining cluster", documents: []string{accountDocument, "Router name: r, location: us-east1 | network: shop"},
			options:  Options{IsDestroy: true, IsEphemeral: true, ClusterReferences: []string{"projects/acme/" + networkPath, "worker@acme.iam.gserviceaccount.com"}},
			live:     map[string]string{accountPath: ephemeral, "regions/us-east1/routers/r": "network: shop, " + ephemeral},
			expected: []string{"warn IAMServiceAccount/worker: is retained: the cluster uses it", "warn Router/r: is retained: the cluster uses it"}},
		{name: "an account after its grants", documents: []string{accountDocument, workerGrant}, options: ephemeralDestroy,
			live: map[string]string{accountPath: ephemeral, PolicySuffix: "etag: e, bindings: [" + workerBinding + "]"}, expected: []string{
				"3 [] POST projects/acme:setIamPolicy {policy:{bindings:[{members:[user:a@example.com],role:roles/viewer}],etag:e,version:3}}", "3 [0] DELETE serviceAccounts/worker@",
			}},
		{name: "an unrecorded grant", documents: []string{"IAMMember name: a | member: 'user:a@example.com', roles: [roles/viewer]"}, options: ephemeralDestroy, allowDelete: "IAMMember/a",
			live: map[string]string{PolicySuffix: "bindings: [" + workerBinding + "]"}, expected: []string{
				"warn IAMMember/a: roles/viewer for user:a@example.com on projects/acme is retained: no release has recorded that gkeup added it, and its member is not deleted",
			}},
		{name: "a recorded grant", options: Options{IsDestroy: true, Inventory: Inventory{Grants: []Grant{groupGrant}}}, allowDelete: "IAMMember/a",
			live:     map[string]string{PolicySuffix: "etag: e, bindings: [" + workerBinding + "]"},
			expected: []string{"1 [] POST projects/acme:setIamPolicy {policy:{bindings:[{members:[serviceAccount:worker@],role:roles/viewer}],etag:e,version:3}}"}},
	})
}

// TestProvision_NeverChanges fixes the expansion: existing clusters depend on these names and ranges.
func TestProvision_NeverChanges(t *testing.T) {
	p := Provision{Network: true, NodeServiceAccount: true, Project: "acme", Location: "us-east1-b", Region: "us-east1", Cluster: "shop-with-a-rather-long-name"}
	expected := []string{
		"projects/acme/global/networks/shop-with-a-rather-long-name-a76429",
		"projects/acme/regions/us-east1/subnetworks/shop-with-a-rather-long-name-a76429",
		"projects/acme/regions/us-east1/routers/shop-with-a-rather-long-name-a76429",
		"projects/acme/serviceAccounts/shop-with-a-rathe-nodes-a76429@acme.iam.gserviceaccount.com",
		"projects/acme:policy",
	}
	documents := p.ExpandDocuments()
	if diff := cmp.Diff(expected, ListPaths(documents, "acme")); diff != "" || documents[1].spec["ipCidrRange"] != "10.0.0.0/20" {
		t.Errorf("the subnetwork is %v; paths (-expected +actual):\n%s", documents[1].spec, diff)
	}
}
