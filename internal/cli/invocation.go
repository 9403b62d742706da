package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/command"
	"github.com/gkeup/gkeup/internal/github"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/outputs"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// teardownTTL is the default ttl with teardown, so that sweep deletes the resources if the post step never runs.
const teardownTTL = policy.TTL(24 * time.Hour)

// caller identifies how gkeup was started.
type caller int

const (
	shell      caller = iota // a command line
	dockerStep               // INPUT_ variables and no arguments, as in `uses: docker://`
	mainStep                 // the action's launcher
	postStep                 // the action's launcher, when the job ends
)

// invocation holds the parsed inputs of one run, and the destinations of its output.
type invocation struct {
	command.Options
	process  Process
	caller   caller
	job      *github.Job
	reporter *report.Reporter

	command, format, githubToken                           string
	failOnChange, teardown, exportKubeconfig, comment, yes bool
	// pullRequest is 0 unless the input comment is a number.
	pullRequest int
	varsFiles   []string

	// stateDirectory is "" until createStateDirectory is called.
	stateDirectory string
	teardownTarget command.Target
}

// flagValues maps the name of an input to the raw values of its flag.
type flagValues map[string][]string

// parseInputs parses each input from its flag, its INPUT_ variable or its default, and returns all errors.
func (r *invocation) parseInputs(flags flagValues) error {
	r.Files.Vars, r.Files.Stdin, r.Credentials.Getenv = transform.Vars{}, r.process.Stdin, r.process.getEnv
	r.SecretReferences, r.Getenv, r.Environ = map[string]string{}, r.process.getEnv, r.process.Environ
	errs := r.rejectUnknownInputs()
	for _, in := range r.listInputs() {
		items, isSet := r.getItems(in, flags[in.name])
		if in.name == "manifests" {
			r.HasExplicitPaths = isSet
		}
		if isSet && len(items) == 0 && in.defaultValue != "" {
			errs = append(errs, newInputError(in.name, "the value is empty: set a value, or omit the input for the default %s", in.defaultValue))
		}
		for _, item := range items {
			if err := in.parseItem(item); err != nil {
				errs = append(errs, wrapInputError(in.name, err))
			}
		}
	}
	r.githubToken = cmp.Or(r.githubToken, r.process.getEnv("GITHUB_TOKEN"))
	if r.teardown && r.TTL == 0 {
		r.TTL = teardownTTL
	}
	errs = append(errs, r.loadVarsFiles())
	return errors.Join(slices.Concat(errs, r.expandNames(), r.rejectConflicts())...)
}

// getItems returns the unparsed items of in, and whether the user set them.
func (r *invocation) getItems(in input, flags []string) (items []string, isSet bool) {
	isSet = len(flags) > 0
	if !isSet {
		// The runner sets the variable to the default in action.yml if the user omits the input.
		variable, isDefined := r.process.listVariables(in.getVariableName())[in.getVariableName()]
		if variable = strings.TrimSpace(variable); !isDefined || !in.rejectsEmpty {
			variable = cmp.Or(variable, in.defaultValue)
		}
		items, isSet = in.splitItems(variable), variable != in.defaultValue
	}
	for _, flag := range flags {
		if in.isLiteral {
			items = append(items, flag)
		} else {
			items = append(items, in.splitItems(flag)...)
		}
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" }), isSet
}

// rejectUnknownInputs returns an error for each misspelled input. The runner only warns about these.
func (r *invocation) rejectUnknownInputs() (errs []error) {
	var names []string
	for _, in := range r.listInputs() {
		names = append(names, in.name)
	}
	for _, variable := range slices.Sorted(maps.Keys(r.process.listVariables(inputPrefix))) {
		name := strings.ToLower(strings.TrimPrefix(variable, inputPrefix))
		if slices.Contains(names, name) || name == "args" || name == "entrypoint" { // the runner defines these two
			continue
		}
		// A shell may hold INPUT_ variables of other programs: only a name close to an input is rejected.
		if suggestion := formatSuggestion(name, names); suggestion != "" || r.caller != shell {
			errs = append(errs, newInputError(name, "unknown input%s", cmp.Or(suggestion, "; gkeup's docs/inputs.md lists the inputs")))
		}
	}
	return errs
}

var (
	variableNamePattern    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	secretReferencePattern = regexp.MustCompile(`^projects/[\w.:-]+(/locations/[a-z0-9-]+)?/secrets/[\w-]+(/versions/[\w-]+)?$`)
)

func (r *invocation) parseVariable(item string) error {
	name, value, found := strings.Cut(item, "=")
	if !found || !variableNamePattern.MatchString(name) {
		return fmt.Errorf("invalid variable %q: expected NAME=value, with only letters, digits and _ in NAME", name)
	}
	return r.defineVariable(name, transform.Var{Value: value})
}

// parseSecret parses NAME or NAME=REFERENCE. Its errors omit a malformed item, which may be the secret value.
func (r *invocation) parseSecret(item string) error {
	name, reference, hasReference := strings.Cut(item, "=")
	if !variableNamePattern.MatchString(name) || hasReference && !secretReferencePattern.MatchString(reference) {
		return errors.New("an item is not a variable name: expected the NAME of an environment variable, " +
			"or NAME=projects/PROJECT[/locations/LOCATION]/secrets/SECRET[/versions/VERSION]")
	}
	if hasReference {
		if _, isDefined := r.Files.Vars[name]; isDefined || cmp.Or(r.SecretReferences[name], reference) != reference {
			return newDuplicateError(name)
		}
		r.SecretReferences[name] = reference
		return nil
	}
	value := r.process.getEnv(name)
	err := r.defineVariable(name, transform.Var{Value: value, Secret: true})
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("the environment variable %s is empty or unset: set it (a GitHub secret that does not exist, or that a fork may not read, is empty)", name)
	}
	return err
}

func (r *invocation) defineVariable(name string, variable transform.Var) error {
	previous, defined := r.Files.Vars[name]
	r.Files.Vars[name] = variable
	if defined && previous != variable || r.SecretReferences[name] != "" {
		return newDuplicateError(name)
	}
	return nil
}

func (r *invocation) parseOutput(item string) (outputs.Spec, error) {
	output, err := outputs.ParseSpec(item)
	// GitHub ignores case in the names of outputs.
	if err == nil && slices.ContainsFunc(r.Outputs, func(previous outputs.Spec) bool { return strings.EqualFold(previous.Name, output.Name) }) {
		err = newDuplicateError(output.Name)
	}
	return output, err
}

func (r *invocation) parseComment(item string) (err error) {
	if number, numberErr := strconv.Atoi(item); numberErr == nil && number > 0 {
		r.comment, r.pullRequest = true, number
	} else if r.comment, err = parseBool(item); err != nil {
		return fmt.Errorf("invalid value %q: expected true, false or a pull request number", item)
	}
	return nil
}

// loadVarsFiles adds the variables of vars_file that neither vars nor secrets defines.
func (r *invocation) loadVarsFiles() error {
	fileVars, err := manifest.ReadVarsFiles(r.varsFiles)
	for name, variable := range fileVars {
		if _, isDefined := r.Files.Vars[name]; !isDefined && r.SecretReferences[name] == "" {
			r.Files.Vars[name] = variable
		}
	}
	return err
}

// expandNames replaces the variables in namespace and release.
func (r *invocation) expandNames() (errs []error) {
	r.Files.Names = []string{r.Namespace, r.Release}
	expandName := func(input string, destination *string) {
		expanded, err := r.Files.Vars.ExpandText(*destination)
		switch {
		case err != nil:
			errs = append(errs, wrapInputError(input, err))
		case expanded == "" && *destination != "":
			errs = append(errs, newInputError(input, "%q expands to an empty string; set a non-empty value for the variable in vars", *destination))
		}
		*destination = expanded
	}
	expandName("namespace", &r.Namespace)
	expandName("release", &r.Release)
	r.Files.Namespace, r.Files.Release = r.Namespace, r.Release
	return errs
}

// rejectConflicts returns an error for each combination of inputs that is unsafe to ignore.
func (r *invocation) rejectConflicts() (errs []error) {
	if r.DryRun && r.command == "apply" {
		errs = append(errs, newInputError("dry_run", "apply has no dry run: use the command plan"))
	}
	if r.failOnChange && slices.Contains(strings.Fields(writeCommands), r.command) {
		errs = append(errs, newInputError("fail_on_change", "%s would make the changes: use the command plan", r.command))
	}
	if r.PlanDigest != "" && r.command != "apply" && slices.Contains(strings.Fields(writeCommands), r.command) {
		errs = append(errs, newInputError("plan_digest", "only apply compares its plan with a digest, and %s would write without that check", r.command))
	}
	if (r.Selection.IsPartial() || len(r.Forget) > 0) && (r.command == "destroy" || r.command == "sweep") {
		errs = append(errs, newInputError("only, skip and forget", "%s deletes the whole release: use the command apply", r.command))
	}
	if r.Revision != 0 && r.command == "apply" {
		errs = append(errs, newInputError("revision", "apply deploys the manifests: use the command rollback to deploy revision %d", r.Revision))
	}
	if r.teardown && r.caller < mainStep {
		errs = append(errs, newInputError("teardown", "only the action has a post step: set ttl, and run destroy in a later step"))
	}
	if r.exportKubeconfig && r.caller == dockerStep {
		errs = append(errs, newInputError("export_kubeconfig", "the file would work only inside this container: use the action, or the flag"))
	}
	if r.teardown && r.TTL == policy.Never {
		errs = append(errs, newInputError("teardown", "it deletes only resources with an expiry, but ttl is never: omit one of the two inputs"))
	}
	return errs
}

func newInputError(input, format string, args ...any) error {
	return wrapInputError(input, fmt.Errorf(format, args...))
}

// wrapInputError returns err as a validation error of input, with the hint of err.
func wrapInputError(input string, err error) error {
	return &report.Failure{Reason: report.Invalid, Message: fmt.Sprintf("input %s: %v", input, err), Hint: report.ListFailures(err)[0].Hint}
}

func newDuplicateError(name string) error {
	return fmt.Errorf("%s is defined twice: remove one definition", name)
}

func newUsageError(format string, args ...any) error {
	return &report.Failure{Reason: report.Invalid, Message: fmt.Sprintf(format, args...)}
}
