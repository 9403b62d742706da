package resource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/reconcile"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// maxStaleReadCount reads span about one minute. IAM and Service Usage are eventually consistent.
const maxStaleReadCount = 15

// ApplyStep reconciles the target of step, and records the applied changes. outputs has the values that a record set can use.
// It reads the target again first, because a router has no fingerprint, and an earlier step can have created the target.
func ApplyStep(ctx context.Context, c *client.Client, step Step, outputs map[string]string) error {
	step, err := step.expandOutputs(outputs)
	if err != nil || len(step.Changes) == 0 {
		return err
	}
	if step.UsesOutputs() {
		t := step.target.(resourceTarget)
		return t.newError("rrdatas", "check that the load balancer or the output has a value", "is not written: ${%s} is empty", t.listPlaceholders()[0])
	}
	return reconcileTarget(ctx, c, step)
}

func reconcileTarget(ctx context.Context, c *client.Client, step Step) error {
	var blocker string
	loop := reconcile.Loop[message, call]{
		Progress: c.Progress,
		Read:     func() (message, error) { return step.target.readLive(ctx, c) },
		Plan: func(live message) (remaining, next []call, err error) {
			if t, isPolicy := step.target.(policyTarget); isPolicy && !t.isRemoval && getString(live, "etag") == "" {
				// Without an etag, the write would replace the whole policy.
				return nil, nil, t.getDocument().newError("", "", "%s does not exist, or its IAM policy has no etag", t.getPath())
			}
			remaining, err = step.target.planCalls(live)
			return remaining, remaining[:min(len(remaining), 1)], err
		},
		Execute: func(next call) (error, error) { return executeCall(ctx, c, next) },
		IsBlocked: func(err error) bool {
			if inUsePattern.MatchString(client.GetErrorResponse(err).Body) {
				blocker = client.GetErrorResponse(err).Message
			}
			return isBlocked(err)
		},
		MaxStaleReadCount:   maxStaleReadCount,
		NewIneffectiveError: newIneffectiveError,
	}
	live, err := loop.Read()
	if err == nil {
		_, err = loop.Run(ctx, live)
	}
	for _, completed := range loop.CompletedCalls { // This includes calls whose responses were lost.
		expectPropagation(c, completed)
	}
	c.Progress.RecordAppliedChanges(mergeChanges(loop.CompletedCalls)...)
	if err != nil && blocker != "" && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		change, hint := step.Changes[0], "gkeup does not delete the resource that uses it: delete that, and run again"
		return &report.Failure{Ref: change.Ref, Source: change.Source, Reason: report.TimedOut, Message: blocker, Hint: hint}
	}
	return err
}

func expectPropagation(c *client.Client, completed call) {
	for _, name := range completed.propagatingNames {
		c.ExpectPropagation(name)
	}
}

func newIneffectiveError(c call) error {
	return &report.Failure{
		Ref: c.GetChange().Ref, Source: c.GetChange().Source, Reason: report.Errored,
		Message: "Google accepted the request to " + c.Describe() + ", but it did not take effect",
		Hint:    "the API may ignore or normalize this field, or a concurrent writer may revert it",
	}
}

// executeCall sends next and waits for its operation. It returns a denied permission as terminalErr, and any other error as requestErr.
func executeCall(ctx context.Context, c *client.Client, next call) (requestErr, terminalErr error) {
	err := sendCall(ctx, c, next)
	switch {
	case err == nil, client.GetStatusCode(err) == http.StatusConflict:
		expectPropagation(c, next)
	case isPermissionDenied(err):
		return nil, wrapRequestError(next.GetChange(), next.Describe(), next.role, err)
	case next.network != "" && inUsePattern.MatchString(client.GetErrorResponse(err).Body):
		deleteLeftover(ctx, c, next, client.GetErrorResponse(err).Message)
	}
	return err, nil
}

// operation has the fields of both a Compute Engine operation and a long-running operation.
type operation struct {
	Name, Kind, Status, SelfLink string
	Done                         bool
	HTTPErrorStatusCode          int
	Error                        json.RawMessage
}

// getPollPath returns the path at which to poll o, or "" if it is done or is no operation.
func (o operation) getPollPath() string {
	switch {
	case o.Kind == "compute#operation" && o.Status != "DONE":
		return o.SelfLink[strings.Index(o.SelfLink, "/projects/")+1:]
	case path.Base(path.Dir(o.Name)) == "operations" && !o.Done:
		return o.Name
	}
	return ""
}

// httpStatusCodes maps the gRPC codes of a failed operation that are not terminal, or have a remediation.
var httpStatusCodes = map[int]int{6: http.StatusConflict, 7: http.StatusForbidden, 10: http.StatusConflict, 14: http.StatusServiceUnavailable}

// getError returns the error of a failed operation in the form of an error response, or nil.
func (o operation) getError() error {
	var status struct {
		Code    int
		Message string
		Errors  []struct{ Message string }
	}
	if o.Error == nil {
		return nil
	}
	_ = json.Unmarshal(o.Error, &status) // An error of another shape is reported as JSON.
	for _, detail := range status.Errors {
		status.Message = strings.TrimSpace(status.Message + " " + detail.Message)
	}
	code := cmp.Or(o.HTTPErrorStatusCode, httpStatusCodes[status.Code], http.StatusBadRequest)
	return &googleapi.Error{Code: code, Message: cmp.Or(status.Message, string(o.Error)), Body: string(o.Error)}
}

// sendCall sends next once, and polls the operation that it returns.
func sendCall(ctx context.Context, c *client.Client, next call) error {
	ref := next.GetChange().Ref
	c.SetPendingMessage(ref, "waiting for the request to "+next.Describe())
	defer c.SetPendingMessage(ref, "")
	current, err := client.Send[operation](ctx, c, next.api, next.method, next.path, next.body)
	for delays := task.NewBackoff(100*time.Millisecond, time.Second); err == nil && current.getPollPath() != ""; {
		if err := client.SleepUntilTimeout(ctx, ref, delays.NextBackOff(), "the operation to "+next.Describe()+" is running"); err != nil {
			return err
		}
		current, err = client.Get[operation](ctx, c, next.api, current.getPollPath())
	}
	return cmp.Or(err, current.getError())
}

// leftoverPattern matches the error for a blocker that GKE created. A group that a backend service uses cannot be deleted.
var leftoverPattern = regexp.MustCompile(
	`used by '(?:[^']*/)?(projects/[^/']+/(?:global/firewalls|zones/[-\w]+/networkEndpointGroups)/(?:gke-|gkegw|k8s)[-\w]*)'`)

// deleteLeftover deletes the resource that rejection names as the blocker of deletion, if GKE created it and no cluster is in the network.
// It logs a failure as a warning, because the caller retries the deletion and reports its blocker.
func deleteLeftover(ctx context.Context, c *client.Client, deletion call, rejection string) {
	match := leftoverPattern.FindStringSubmatch(rejection)
	if match == nil {
		return
	}
	type cluster struct{ NetworkConfig struct{ Network string } }
	list, err := client.Get[struct {
		Clusters     []cluster
		MissingZones []string
	}](ctx, c, client.Container, "projects/"+getProject(deletion.network)+"/locations/-/clusters")
	if len(list.MissingZones) > 0 || slices.ContainsFunc(list.Clusters, func(other cluster) bool { return other.NetworkConfig.Network == deletion.network }) {
		return
	}
	change := deletion.GetChange()
	if err == nil {
		c.Progress.LogInfof(change.Ref, "deleting %s, which GKE left behind", match[1])
		err = sendCall(ctx, c, call{api: client.Compute, method: http.MethodDelete, path: match[1], changes: deletion.changes})
	}
	for _, failure := range report.ListFailures(wrapRequestError(change, "delete "+match[1], "compute.securityAdmin", err)) {
		c.Progress.LogWarningf(change.Source, change.Ref, "%s", strings.TrimSuffix(failure.Message+"; "+failure.Hint, "; "))
	}
}
