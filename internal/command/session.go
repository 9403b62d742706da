package command

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/outputs"
	"github.com/gkeup/gkeup/internal/report"
)

// session is what all steps of a command share: its inputs and its dialogue with the user.
// Steps pass everything else as parameters and results.
type session struct {
	Options
	reporter *report.Reporter
	// shown holds the changes and warnings that were displayed, so that a second plan does not repeat them.
	shown *sync.Map
	// getGoogleClient returns the one client of the run. It sends no request.
	getGoogleClient func() (*gke.Client, error)
}

// getGoogleToken returns the run's access token, for registries and for sops.
func (s session) getGoogleToken(ctx context.Context) (string, error) {
	google, err := s.getGoogleClient()
	if err != nil {
		return "", err
	}
	return google.GetAccessToken(ctx)
}

func newSession(options Options, reporter *report.Reporter) session {
	newGoogleClient := func() (*gke.Client, error) { return gke.NewClient(options.Credentials, reporter) }
	return session{options, reporter, &sync.Map{}, sync.OnceValues(newGoogleClient)}
}

// announceDryRun makes the result of a dry run a preview, even if it ends before it has a plan.
func (s session) announceDryRun() {
	if s.DryRun {
		s.reporter.RecordPlannedChanges()
	}
}

// markShown reports whether key is displayed for the first time.
func (s session) markShown(key string) bool {
	_, isRepeated := s.shown.LoadOrStore(key, true)
	return !isRepeated
}

func (s session) newOutputRequest(namespace string) outputs.Request {
	return outputs.Request{Namespace: namespace, LoadBalancer: s.LoadBalancer, Specs: s.Outputs}
}

func newInputError(hint, format string, args ...any) error {
	return &report.Failure{Reason: report.Invalid, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func hasFailureReason(err error, reason string) bool {
	return slices.ContainsFunc(report.ListFailures(err), func(failure report.Failure) bool { return failure.Reason == reason })
}
