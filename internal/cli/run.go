package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/github"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// Timeouts from the first signal. The runner sends SIGTERM 7.5 s after SIGINT.
const (
	shutdownTimeout = 3 * time.Second         // for the command to release its lock and return
	publishTimeout  = 4500 * time.Millisecond // for the pull request comment
)

// runAndPublish executes the command, unless inputErr is non-nil, publishes the result and returns the exit code.
func (r *invocation) runAndPublish(ctx context.Context, inputErr error) int {
	publishCtx, stop := task.NewGracePeriodContext(ctx, publishTimeout)
	defer stop()

	r.job = github.NewJob(r.process.getEnv, r.process.Stderr)
	view := r.newView()
	if !r.Verbose {
		view = report.NewSummarizingView(view)
	}
	r.reporter = report.NewReporter(report.NewTargetFirstView(view))
	r.reporter.SetDetail(report.Detail{Verbose: r.Verbose, KeepContent: r.job.HasSummary()})
	for _, variable := range r.Files.Vars {
		if variable.Secret {
			r.reporter.RegisterCredential(variable.Value)
		}
	}
	r.reporter.RegisterCredential(r.githubToken)
	r.Actor, r.Commit, r.RunURL = cmp.Or(r.job.GetActor(), r.process.getUserName()), r.job.GetCommit(), r.job.GetRunURL()
	r.LockHolder = cmp.Or(r.RunURL, r.process.getUserAtHost())
	// Some runners attach an unattended terminal to a step.
	if !r.yes && !r.job.IsInActions() && isTerminal(r.process.Stdin) && isTerminal(r.process.Stderr) {
		r.ConfirmPlan = r.process.confirmPlan
	}

	err, title := inputErr, r.command
	if r.caller == postStep {
		title, r.comment, r.failOnChange = "teardown", false, false
		err = runWithShutdownTimeout(ctx, func() error { return r.runPostStep(ctx) })
		if err == nil && r.job.GetState(stateTeardown) == "" {
			return exitSuccess // only a kubeconfig was removed
		}
	} else if inputErr == nil {
		err = runWithShutdownTimeout(ctx, func() error { return r.executeCommand(ctx) })
	}
	return r.publishResult(publishCtx, title, err)
}

func (r *invocation) executeCommand(ctx context.Context) error {
	if r.teardown = r.teardown && r.command == "apply"; r.teardown {
		r.OnTargetResolved = r.prepareTeardown
	}
	r.OnConnect = r.saveKubeconfig
	definition, _ := findCommand(r.command)
	return definition.run(ctx, r.Options, r.reporter)
}

// publishResult ends the run with runErr, sends the result to GitHub and returns the exit code.
func (r *invocation) publishResult(ctx context.Context, title string, runErr error) int {
	if path := r.job.NewResultPath(); path != "" {
		r.reporter.SetOutput("result", path)
	}
	result := r.reporter.FinishRun(runErr)
	if err := r.job.PublishResult(title, result); err != nil {
		fmt.Fprintln(r.process.Stderr, "error:", err)
		return exitFailure
	}
	if r.comment {
		// Without a release, the manifest paths distinguish the comments of two steps.
		subject := r.Namespace + "/" + cmp.Or(r.Release, strings.Join(r.Files.Paths, "\n"))
		r.job.PublishComment(ctx, github.CommentOptions{PullRequest: r.pullRequest, Token: r.githubToken, Subject: subject}, title, result)
	}
	switch {
	case !result.OK:
		return exitFailure
	case r.failOnChange && result.Changed:
		fmt.Fprintln(r.process.Stderr, "The plan is not empty, and fail_on_change is set.")
		return exitChanged
	case r.failOnChange && len(result.Drift) > 0:
		fmt.Fprintln(r.process.Stderr, "The live objects have drifted, and fail_on_change is set.")
		return exitChanged
	}
	return exitSuccess
}

func (r *invocation) newView() report.View {
	terminal := &report.Terminal{Stdout: r.process.Stdout, Stderr: r.process.Stderr, Format: report.FormatText}
	terminal.Verbose = r.Verbose
	if r.format == "json" {
		terminal.Format = nil
	} else if definition, isKnown := findCommand(r.command); isKnown {
		terminal.Format = definition.formatText
	}
	if r.job.IsInActions() {
		// A shell may redirect stderr to a file, where an add-mask command would disclose the secret.
		return r.job.NewLogView(terminal, r.caller != shell)
	}
	terminal.Live = isTerminal(r.process.Stderr) && r.process.getEnv("TERM") != "dumb"
	terminal.Color = terminal.Live && r.process.getEnv("NO_COLOR") == ""
	return terminal
}

// runWithShutdownTimeout calls work and returns its error. If work is still running shutdownTimeout
// after ctx is cancelled, it returns ctx.Err(), because a read of stdin cannot be interrupted.
func runWithShutdownTimeout(ctx context.Context, work func() error) error {
	shutdownCtx, stop := task.NewGracePeriodContext(ctx, shutdownTimeout)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case <-shutdownCtx.Done():
		return ctx.Err()
	case err := <-done:
		if err != nil && !slices.ContainsFunc(report.ListFailures(err), func(f report.Failure) bool { return f.Reason == report.Cancelled }) {
			return errors.Join(err, ctx.Err())
		}
		return err
	}
}
