package gke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// preflightTimeout bounds all checks of one runChecks call.
const preflightTimeout = 10 * time.Second

// Preflight checks the Google Cloud resources that a cluster and its objects refer to.
type Preflight struct {
	*client.Client
	// DeclaredPaths is the result of resource.ListPaths. The checks skip those resources, because the run creates them.
	DeclaredPaths []string
}

// isDeclared reports whether the run declares the resource at path or, if path ends with a slash, any in that collection.
func (p Preflight) isDeclared(path string) bool {
	return slices.ContainsFunc(p.DeclaredPaths, func(declared string) bool {
		return declared == path || strings.HasSuffix(path, "/") && strings.HasPrefix(declared, path)
	})
}

// resourceCheck reads resources outside GKE and returns its findings. A finding without a Reason is a warning.
// Every read is optional: an error other than 404 yields no finding.
type resourceCheck func(context.Context) []report.Failure

// runChecks runs checks concurrently, logs their warnings, and returns their other findings as errors.
func (p Preflight) runChecks(ctx context.Context, checks []resourceCheck) error {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	findings, _ := task.MapConcurrently(ctx, checks, func(check resourceCheck) ([]report.Failure, error) { return check(ctx), nil })
	var errs []error
	for _, finding := range slices.Concat(findings...) {
		if finding.Reason == "" {
			p.Progress.LogWarningf(finding.Source, finding.Ref, "%s; %s", finding.Message, finding.Hint)
		} else {
			errs = append(errs, &finding)
		}
	}
	return errors.Join(errs...)
}

// checkClusterReferences checks the resources that a cluster plan depends on. It sends no request if the plan adds no reference.
func (p Preflight) checkClusterReferences(ctx context.Context, name Name, references spec.References, isNewCluster bool) error {
	vpc := newVPCChecker(p, name, references)
	var checks []resourceCheck
	// A named subnet can imply its network, and GKE can choose or create an unnamed subnet.
	if isNewCluster && (references.Network.Name != "" || references.Subnetwork.Name == "") {
		checks = append(checks, vpc.checkNetwork)
	}
	if isNewCluster && references.Subnetwork.Name != "" || len(references.SecondaryRanges) > 0 {
		checks = append(checks, vpc.checkSubnet)
	}
	if references.PrivateNodesSource != (report.Source{}) {
		checks = append(checks, vpc.checkCloudNAT)
	}
	for _, account := range references.NodeServiceAccounts {
		checks = append(checks, func(ctx context.Context) []report.Failure { return p.checkNodeServiceAccount(ctx, name, account) })
	}
	return p.runChecks(ctx, checks)
}

// vpcChecker checks the network of one cluster. project is the host project of a Shared VPC.
type vpcChecker struct {
	spec.References
	Preflight
	cluster                          report.Ref
	project, region, network, subnet string
}

var referenceProjectPattern = regexp.MustCompile(`projects/([^/]+)/`)

func newVPCChecker(preflight Preflight, name Name, references spec.References) vpcChecker {
	v := vpcChecker{References: references, Preflight: preflight, cluster: name.GetRef(), project: name.Project, region: spec.GetRegion(name.Location)}
	if match := referenceProjectPattern.FindStringSubmatch(references.Network.Name + " " + references.Subnetwork.Name); match != nil {
		v.project = match[1]
	}
	v.network = path.Base(cmp.Or(references.Network.Name, "default"))
	v.subnet = path.Base(cmp.Or(references.Subnetwork.Name, v.network))
	return v
}

func (v vpcChecker) newError(source report.Source, message, hintFormat string, hintArgs ...any) report.Failure {
	return report.Failure{Ref: v.cluster, Source: source, Reason: report.Rejected, Message: message, Hint: fmt.Sprintf(hintFormat, hintArgs...)}
}

func (v vpcChecker) checkNetwork(ctx context.Context) []report.Failure {
	networkPath := "projects/" + v.project + "/global/networks/" + v.network
	if v.isDeclared(networkPath) {
		return nil
	}
	if _, err := client.Get[struct{}](ctx, v.Client, client.Compute, networkPath); !client.IsNotFound(err) {
		return nil
	}
	subnetMode := "auto"
	if v.Subnetwork.Name != "" {
		subnetMode = "custom"
	}
	return []report.Failure{v.newError(v.Network.Source, "the network "+networkPath+" does not exist",
		"set spec.network to an existing network, or run: gcloud compute networks create %s --project %s --subnet-mode %s", v.network, v.project, subnetMode)}
}

func (v vpcChecker) checkSubnet(ctx context.Context) (findings []report.Failure) {
	type secondaryRange struct{ RangeName string }
	subnetPath := "projects/" + v.project + "/regions/" + v.region + "/subnetworks/" + v.subnet
	if v.isDeclared(subnetPath) {
		return nil
	}
	subnet, err := client.Get[struct{ SecondaryIPRanges []secondaryRange }](ctx, v.Client, client.Compute, subnetPath)
	rangeFlags := []string{"--range CIDR"}
	for _, reference := range v.SecondaryRanges {
		rangeFlags = append(rangeFlags, "--secondary-range "+reference.Name+"=CIDR")
		if err == nil && !slices.Contains(subnet.SecondaryIPRanges, secondaryRange{reference.Name}) {
			findings = append(findings, v.newError(reference.Source, "the subnet "+subnetPath+" has no secondary range named "+reference.Name,
				"run: gcloud compute networks subnets update %s --project %s --region %s --add-secondary-ranges %s=CIDR", v.subnet, v.project, v.region, reference.Name))
		}
	}
	if client.IsNotFound(err) && v.Subnetwork.Name != "" {
		findings = append(findings, v.newError(v.Subnetwork.Source, "the subnet "+subnetPath+" does not exist",
			"run: gcloud compute networks subnets create %s --project %s --network %s --region %s %s", v.subnet, v.project, v.network, v.region, strings.Join(rangeFlags, " ")))
	}
	return findings
}

// cloudRouter has the fields of a Compute Engine Router that configure Cloud NAT.
type cloudRouter struct {
	Network string
	NATs    []struct {
		SourceSubnetworkIPRangesToNAT string
		Subnetworks                   []struct{ Name string }
	}
}

func (r cloudRouter) hasNATForSubnet(subnet string) bool {
	for _, nat := range r.NATs {
		if strings.HasPrefix(nat.SourceSubnetworkIPRangesToNAT, "ALL_") ||
			slices.ContainsFunc(nat.Subnetworks, func(entry struct{ Name string }) bool { return path.Base(entry.Name) == subnet }) {
			return true
		}
	}
	return false
}

// checkCloudNAT only warns: private nodes reach Artifact Registry and Google's APIs without NAT, and can use a proxy.
func (v vpcChecker) checkCloudNAT(ctx context.Context) []report.Failure {
	routersPath := "projects/" + v.project + "/regions/" + v.region + "/routers"
	if v.isDeclared(routersPath + "/") {
		return nil
	}
	routers, err := client.Get[struct {
		Items         []cloudRouter
		NextPageToken string
	}](ctx, v.Client, client.Compute, routersPath)
	if err != nil || routers.NextPageToken != "" || slices.ContainsFunc(routers.Items, func(router cloudRouter) bool {
		return path.Base(router.Network) == v.network && router.hasNATForSubnet(v.subnet)
	}) {
		return nil
	}
	return []report.Failure{{
		Ref: v.cluster, Source: v.PrivateNodesSource,
		Message: "the subnet " + v.subnet + " has no Cloud NAT gateway, so private nodes cannot reach the internet or registries outside Google Cloud",
		Hint: fmt.Sprintf("run: gcloud compute routers create %[1]s-nat --project %[2]s --network %[1]s --region %[3]s && gcloud compute routers nats create nat"+
			" --project %[2]s --router %[1]s-nat --region %[3]s --auto-allocate-nat-external-ips --nat-all-subnet-ip-ranges", v.network, v.project, v.region),
	}}
}
