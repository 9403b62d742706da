package main

import (
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// resourceOperationDelay is the duration of each simulated operation. It is not a multiple of any tool's polling interval.
const resourceOperationDelay = 3300 * time.Millisecond

const (
	resourceCreation = "Network, NAT, account, registry, address and DNS (an operation takes 3.3 s)"
	resourcePlan     = "Plan of those resources, no change"
)

const resourceDocuments = `
{apiVersion: compute.googleapis.com/v1, kind: Network, metadata: {name: shop}}
---
{apiVersion: compute.googleapis.com/v1, kind: Subnetwork, metadata: {name: nodes, location: us-central1}, spec: {network: shop, ipCidrRange: 10.0.0.0/20}}
---
apiVersion: compute.googleapis.com/v1
kind: Router
metadata: {name: shop, location: us-central1}
spec: {network: shop, nats: [{name: nat, natIpAllocateOption: AUTO_ONLY, sourceSubnetworkIpRangesToNat: ALL_SUBNETWORKS_ALL_IP_RANGES}]}
---
{apiVersion: compute.googleapis.com/v1, kind: Address, metadata: {name: shop}}
---
{apiVersion: iam.googleapis.com/v1, kind: IAMServiceAccount, metadata: {name: gke-nodes}}
---
apiVersion: gkeup/v1
kind: IAMMember
metadata: {name: nodes}
spec: {member: IAMServiceAccount/gke-nodes, roles: [roles/container.defaultNodeServiceAccount, roles/artifactregistry.reader]}
---
{apiVersion: artifactregistry.googleapis.com/v1, kind: Repository, metadata: {name: images, location: us-central1}, spec: {format: DOCKER}}
---
{apiVersion: dns.googleapis.com/v1, kind: ResourceRecordSet, metadata: {name: www, zone: main}, spec: {name: www.example.com., type: A, rrdatas: [127.0.0.2]}}
`

const terraformResources = `
provider "google" {
  project         = "sandbox"
  region          = "us-central1"
  universe_domain = "sim.invalid" # otherwise the provider calls a fixed Google host
}
resource "google_compute_network" "shop" {
  name                    = "shop"
  auto_create_subnetworks = false
}
resource "google_compute_subnetwork" "nodes" {
  name          = "nodes"
  network       = google_compute_network.shop.id
  ip_cidr_range = "10.0.0.0/20"
}
resource "google_compute_router" "shop" {
  name    = "shop"
  network = google_compute_network.shop.id
}
resource "google_compute_router_nat" "nat" {
  name                               = "nat"
  router                             = google_compute_router.shop.name
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
}
resource "google_compute_global_address" "shop" { name = "shop" }
resource "google_service_account" "nodes" { account_id = "gke-nodes" }
resource "google_project_iam_member" "nodes" {
  for_each = toset(["roles/container.defaultNodeServiceAccount", "roles/artifactregistry.reader"])
  project  = "sandbox"
  role     = each.key
  member   = "serviceAccount:${google_service_account.nodes.email}"
}
resource "google_artifact_registry_repository" "images" {
  repository_id = "images"
  format        = "DOCKER"
}
resource "google_dns_record_set" "www" {
  managed_zone = "main"
  name         = "www.example.com."
  type         = "A"
  ttl          = 300
  rrdatas      = ["127.0.0.2"]
}
`

func listResourceSuites() []suite {
	newSuite := func(tool string, run func(*benchmarkEnvironment)) suite {
		return suite{name: "resources/" + tool, run: func(e *benchmarkEnvironment) {
			e.GKE.SetOperationDuration(resourceOperationDelay)
			panicOnError(e.GKE.PutResource("projects/"+sandbox.Project+"/managedZones/main", `{"name": "main", "dnsName": "example.com."}`))
			run(e)
		}}
	}
	return []suite{newSuite(gkeupName, measureGkeupResources), newSuite("terraform", measureTerraformResources)}
}

func measureGkeupResources(e *benchmarkEnvironment) {
	e.writeFile("resources.yaml", resourceDocuments)
	e.measureChange(resourceCreation, gkeupName, "gkeup apply -f resources.yaml", true)
	e.measureScript(resourcePlan, gkeupName, "gkeup plan -f resources.yaml --fail-on-change")
}

func measureTerraformResources(e *benchmarkEnvironment) {
	e.env = append(e.env, "GOOGLE_OAUTH_ACCESS_TOKEN="+e.Tokens.IssueToken(identity.Access, e.user))
	for api, path := range map[string]string{
		"COMPUTE": "compute", "IAM": "iam", "IAM_BETA": "iam", "DNS": "dns", "ARTIFACT_REGISTRY": "artifactregistry", "RESOURCE_MANAGER": "cloudresourcemanager",
	} {
		e.env = append(e.env, "GOOGLE_"+api+"_CUSTOM_ENDPOINT="+e.URL+"/"+path+"/v1/")
	}
	e.writeFile("resources.tf", terraformResources)
	e.runScript(`terraform init -plugin-dir "$REPO/.tools/plugins"`)
	e.measureScript(resourceCreation, "Terraform", "terraform apply -auto-approve")
	e.measureScript(resourcePlan, "Terraform", "terraform plan -detailed-exitcode")
}
