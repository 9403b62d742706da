package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// DeleteObject deletes live with a UID precondition. It returns the object if it is
// still terminating, because of finalizers or a grace period, and otherwise nil.
func (c *Client) DeleteObject(ctx context.Context, live *Live) (*Live, error) {
	return c.deleteWithOptions(ctx, live, newDeleteOptions(live.Unstructured))
}

// DeleteAndOrphanDependents is DeleteObject, but the objects that live owns stay.
func (c *Client) DeleteAndOrphanDependents(ctx context.Context, live *Live) (*Live, error) {
	options := newDeleteOptions(live.Unstructured)
	options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	return c.deleteWithOptions(ctx, live, options)
}

func (c *Client) deleteWithOptions(ctx context.Context, live *Live, options metav1.DeleteOptions) (*Live, error) {
	body, err := json.Marshal(options)
	if err != nil {
		return nil, err
	}
	response, err := decodeResponse(c.sender.sendWrite(ctx, setObjectPath(c.rest.Delete(), live.Resource, live.GetNamespace(), live.GetName()).Body(body)))
	switch {
	case apierrors.IsConflict(err) && live.GetDeletionTimestamp() != nil: // the response for a terminating namespace
		response = live.Unstructured
	case apierrors.IsNotFound(err), apierrors.IsConflict(err), err == nil && response.GetDeletionTimestamp() == nil:
		return nil, nil
	case err != nil:
		return nil, live.WrapRequestError("cannot be deleted", err)
	}
	// Without an ObservedResourceVersion, a watch of the object starts with a list.
	return &Live{Unstructured: response, Source: live.Source, Resource: live.Resource}, nil
}

// DeleteAndWait deletes objects concurrently, records each deletion in progress, and waits until they no longer exist.
func (c *Client) DeleteAndWait(ctx context.Context, objects []*Live, progress report.Progress) error {
	type deletion struct {
		isAccepted  bool
		terminating *Live
	}
	deletions, err := task.MapConcurrently(ctx, objects, func(live *Live) (deletion, error) {
		terminating, err := c.DeleteObject(ctx, live)
		return deletion{err == nil, terminating}, err
	})
	var terminating []*Live
	for i, d := range deletions {
		if d.isAccepted {
			progress.RecordAppliedChanges(report.Change{Action: report.Delete, Ref: objects[i].GetRef()})
		}
		if d.terminating != nil {
			terminating = append(terminating, d.terminating)
		}
	}
	if err != nil {
		return err
	}
	return c.WaitForDeletion(ctx, terminating, progress)
}

// WaitForDeletion waits up to Timeout until objects no longer exist. It never
// removes a finalizer, because that would leak load balancers and disks.
func (c *Client) WaitForDeletion(ctx context.Context, objects []*Live, progress report.Progress) error {
	if len(objects) == 0 {
		return nil
	}
	events, stop := c.WatchObjects(ctx, objects)
	defer stop()
	defer progress.SetPending(nil)
	isDeleted := map[*Live]bool{}
	listRemaining := func() []*Live {
		return slices.DeleteFunc(slices.Clone(objects), func(live *Live) bool { return isDeleted[live] })
	}
	tick, deadline := time.Tick(time.Second), time.After(c.Timeout)
	for len(isDeleted) < len(objects) {
		select {
		case event := <-events:
			switch {
			case event.Err != nil:
				return event.Live.WrapRequestError("cannot be watched", event.Err)
			case event.Deleted:
				isDeleted[event.Live] = true
			default:
				event.Live.Unstructured = event.Object
			}
		case <-tick:
			var pending []report.Pending
			for _, live := range listRemaining() {
				pending = append(pending, report.Pending{Ref: live.GetRef(), Message: "being deleted" + describeFinalizers(live)})
			}
			progress.SetPending(pending)
		case <-deadline:
			return c.newDeletionTimeoutError(listRemaining())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func describeFinalizers(live *Live) string {
	finalizers := live.GetFinalizers()
	for _, finalizer := range GetField[[]any](live.Unstructured.Object, "spec.finalizers") {
		finalizers = append(finalizers, fmt.Sprint(finalizer))
	}
	if len(finalizers) == 0 {
		return ""
	}
	return ", held by the finalizers " + strings.Join(finalizers, ", ")
}

func (c *Client) newDeletionTimeoutError(objects []*Live) error {
	var failures []error
	for _, live := range objects {
		failure := live.NewFailure(report.TimedOut, "still being deleted after %s%s", c.Timeout, describeFinalizers(live))
		failure.Hint = "check the controller of the finalizer: " + live.FormatKubectlCommand("describe")
		for _, condition := range GetMaps(live.Unstructured.Object, "status.conditions") {
			if message := GetField[string](condition, "message"); message != "" && GetField[string](condition, "status") == "True" {
				failure.Events = append(failure.Events, GetField[string](condition, "type")+": "+message)
			}
		}
		failures = append(failures, failure)
	}
	return errors.Join(failures...)
}
