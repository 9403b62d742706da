package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// StepType is the operation of a Step. A step handles its objects concurrently.
type StepType string

// The steps that order a run.
const (
	// StepStartPhase reports that Step.Phase starts.
	StepStartPhase StepType = "start-phase"
	// StepReplan ends the execution. The steps after it are a preview, and the next plan has their final form.
	StepReplan StepType = "replan"
)

// The steps that change the GKE cluster. Each reads and plans again as it goes, and lists its Changes.
const (
	// StepReconcileCluster applies Plan.Cluster, except for its retired pools.
	StepReconcileCluster StepType = "reconcile-cluster"
	// StepRetirePools drains and deletes the pools that are no longer declared.
	StepRetirePools StepType = "retire-pools"
	// StepCleanUpCluster deletes the load balancers and disks that the deletion of the cluster would leak.
	StepCleanUpCluster StepType = "clean-up-cluster"
	StepDeleteCluster  StepType = "delete-cluster"
)

// StepReconcileResource applies Step.Resource, which changes one Google Cloud resource other than the cluster.
const StepReconcileResource StepType = "reconcile-resource"

// The steps that write objects.
const (
	// StepApply creates, updates or replaces its objects. It recreates a Job or a Pod that must run again.
	StepApply StepType = "apply"
	// StepPatch sends each object's Patch.
	StepPatch StepType = "patch"
	// StepDelete deletes its objects, and waits for their finalizers.
	StepDelete StepType = "delete"
	// StepDeleteUnreferenced is StepDelete, but retains each object that an old pod still references.
	StepDeleteUnreferenced StepType = "delete-unreferenced"
	// StepDeleteFailedPods deletes the unready pods of other revisions of its StatefulSets, which block a rollback.
	StepDeleteFailedPods StepType = "delete-failed-pods"
	// StepFinishHooks records that one event of its hooks has succeeded.
	StepFinishHooks StepType = "finish-hooks"
	// StepDeleteHooks deletes the hooks that this run has written.
	StepDeleteHooks StepType = "delete-hooks"
)

// The steps that wait.
const (
	StepWaitForNodes StepType = "wait-for-nodes"
	// StepWaitForKinds waits until GKE has installed the CRDs of its objects.
	StepWaitForKinds StepType = "wait-for-kinds"
	// StepWaitForDeletion waits until the Terminating predecessors of its objects are not found.
	StepWaitForDeletion StepType = "wait-for-deletion"
	// StepWaitForJobs waits until the live Jobs that a later step replaces have finished.
	StepWaitForJobs StepType = "wait-for-jobs"
	// StepWaitForReady waits until its objects are ready. If it fails, it deletes the hooks in Cleanup.
	StepWaitForReady StepType = "wait-for-ready"
	// StepWaitForOutputs waits for the values of the outputs and for wait_for_url.
	StepWaitForOutputs StepType = "wait-for-outputs"
	// StepCheckFirewalls reports the load balancers whose firewall rules GKE could not create.
	StepCheckFirewalls StepType = "check-firewalls"
	// StepVerify confirms with one read that all applied objects are unchanged and ready.
	StepVerify StepType = "verify"
)

// The steps that write gkeup's own state.
const (
	// StepLock acquires the lock, in the new namespace that is its object, if any. If another run has intervened, it has the effect of StepReplan.
	StepLock StepType = "lock"
	// StepStoreAdoption stores Desired.BeforeAdoption as a successful revision.
	StepStoreAdoption StepType = "store-adoption"
	// StepBeginRevision adds a pending revision, which the next write of the record stores. StepStoreRevision uploads its content.
	StepBeginRevision StepType = "begin-revision"
	StepStoreRevision StepType = "store-revision"
	// StepWriteChartStates applies Step.StateSecrets, and then deletes Step.ObsoleteStateSecrets.
	StepWriteChartStates StepType = "write-chart-states"
	// StepWriteRecord stores BuildRecord. StepCommit stores BuildCommittedRecord, with the pending revision as successful.
	StepWriteRecord StepType = "write-record"
	StepCommit      StepType = "commit"
	// StepDeleteRevisions deletes the content of all revisions, and StepDeleteRecord the record and the Lease.
	StepDeleteRevisions StepType = "delete-revisions"
	StepDeleteRecord    StepType = "delete-record"
)

// Step is one vertex of a Plan's graph. Its Type says which of the other fields it uses.
type Step struct {
	Type StepType
	// After holds the steps that must be complete first.
	After            []*Step
	Objects, Cleanup []*Object
	// Changes are those of the step that no element of Plan.Objects has.
	Changes              []report.Change
	Phase                string
	Resource             resource.Step
	Canary               *Canary
	StateSecrets         []*unstructured.Unstructured
	ObsoleteStateSecrets []*kube.Live

	// WaitsForTermination extends a StepWaitForReady to the old pods of its workloads.
	WaitsForTermination bool
	// HasDependents extends a StepWaitForReady to the first status of its custom resources.
	HasDependents bool
	// CanExpire lets a StepWaitForReady end without an error after a delay, because its objects may need the next step.
	CanExpire bool
	OnFailure FailureMode
}

// FailureMode is the consequence of a step's failure.
type FailureMode int

// The failure modes.
const (
	// Stop ends the run.
	Stop FailureMode = iota
	// StopAndRollBack ends the run, and triggers the rollback input.
	StopAndRollBack
	// Warn logs the error, and the run continues.
	Warn
)
