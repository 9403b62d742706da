// Package cli implements gkeup's command line: the input table, the commands, and
// the wiring between package command and the views.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// Exit codes.
const (
	exitSuccess = 0
	exitFailure = 1
	exitChanged = 2 // with fail_on_change
)

// RunProcess runs gkeup and returns its exit code. It returns within 5 s after ctx is cancelled.
func RunProcess(ctx context.Context, process Process) int {
	klog.SetLogger(logr.Discard()) // client-go's log would bypass masking
	line := &commandLine{process: process, flags: flagValues{}}
	if err := line.newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(process.Stderr, "error:", err)
		return exitFailure
	}
	return line.exitCode
}

// commandLine converts arguments to an invocation. A usage error also
// starts an invocation, which fails immediately, so that every view reports the error.
type commandLine struct {
	process  Process
	flags    flagValues
	exitCode int
}

func (c *commandLine) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "gkeup",
		Short:   "gkeup deploys a directory of YAML manifests to Google Kubernetes Engine.",
		Example: "  gkeup plan -f manifests --release shop\n  gkeup apply -f manifests --release shop --images us-docker.pkg.dev/acme/shop/web:v2",
		Version: c.process.getVersion(),
		Args:    cobra.ArbitraryArgs,
		RunE:    c.runRootCommand,

		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetArgs(append([]string{}, c.process.Args...)) // cobra reads os.Args if the slice is nil
	root.SetOut(c.process.Stdout)
	root.SetErr(c.process.Stderr)
	root.SetFlagErrorFunc(c.handleFlagError)
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	c.addFlags(root)
	for _, definition := range commands {
		root.AddCommand(c.addFlags(&cobra.Command{
			Use: definition.name, Short: definition.summary, Example: "  " + strings.Join(definition.examples, "\n  "),
			ValidArgsFunction: cobra.NoFileCompletions,
			Run:               func(cmd *cobra.Command, args []string) { c.runInvocation(cmd, shell, rejectArguments(args)) },
		}))
	}
	root.AddCommand(
		&cobra.Command{Use: "version", Short: "Print the version", Example: "  gkeup version", Args: cobra.NoArgs, Run: func(*cobra.Command, []string) {
			fmt.Fprintln(c.process.Stdout, "gkeup version", root.Version)
		}},
		&cobra.Command{Use: "main-step", Hidden: true, Run: func(cmd *cobra.Command, _ []string) { c.runInvocation(cmd, mainStep, nil) }},
		&cobra.Command{Use: "post-step", Hidden: true, Run: func(cmd *cobra.Command, _ []string) { c.runInvocation(cmd, postStep, nil) }},
		&cobra.Command{Use: tokenCommand + " FILE", Hidden: true, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			return printToken(cmd.Context(), c.process, args[0])
		}},
	)
	return root
}

// runRootCommand handles args that contain no known command.
func (c *commandLine) runRootCommand(cmd *cobra.Command, args []string) error {
	names := listCommandNames()
	switch {
	case len(args) > 0:
		c.runInvocation(cmd, shell, newUsageError("unknown command %q: expected one of %s%s", args[0], strings.Join(names, ", "), formatSuggestion(args[0], names)))
	case len(c.process.Args) > 0:
		c.runInvocation(cmd, shell, newUsageError("missing command: expected one of %s", strings.Join(names, ", ")))
	case slices.ContainsFunc(new(invocation).listInputs(), func(in input) bool { return c.process.getEnv(in.getVariableName()) != "" }):
		c.runInvocation(cmd, dockerStep, nil)
	default:
		return cmd.Help()
	}
	return nil
}

func (c *commandLine) runInvocation(cmd *cobra.Command, from caller, usageErr error) {
	if from == shell {
		c.flags["command"] = []string{cmd.Name()}
		if _, isKnown := findCommand(cmd.Name()); !isKnown {
			c.flags["command"] = []string{"validate"} // the other inputs are still validated
		}
	}
	r := &invocation{process: c.process, caller: from}
	c.exitCode = r.runAndPublish(cmd.Context(), errors.Join(usageErr, r.parseInputs(c.flags)))
}

// foreignFlagHints names the equivalents of flags of Helm and kubectl.
var foreignFlagHints = map[string]string{
	"set":                 "; write ${NAME} in the values and give --vars NAME=VALUE, or give a file with --values",
	"set-string":          "; write \"${NAME}\" in the values and give --vars NAME=VALUE, or give a file with --values",
	"atomic":              "; use --rollback",
	"rollback-on-failure": "; use --rollback",
	"install":             "; apply installs a release that does not exist",
	"create-namespace":    "; apply creates the namespace if it does not exist",
	"prune":               "; apply prunes if --release is given",
	"kube-context":        "; use --context",
}

// handleFlagError parses the flags after the invalid one, to find the output format and any other errors.
func (c *commandLine) handleFlagError(cmd *cobra.Command, err error) error {
	suggestion := ""
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
		suggestion = cmp.Or(foreignFlagHints[unknown.GetSpecifiedName()], formatSuggestion("--"+unknown.GetSpecifiedName(), names), "; "+cmd.CommandPath()+" --help lists the flags")
	}
	clear(c.flags)
	cmd.Flags().ParseErrorsAllowlist.UnknownFlags = true
	_ = cmd.Flags().Parse(c.process.Args) // returns err again, or a later error
	c.runInvocation(cmd, shell, newUsageError("%v%s", err, suggestion))
	return nil
}

// rejectArguments returns one usage error for each positional argument.
func rejectArguments(args []string) (err error) {
	for _, arg := range args {
		hint := "put -f before each manifest path"
		if _, boolErr := parseBool(arg); boolErr == nil {
			hint = "join a boolean flag to its value, as in --wait=" + arg
		}
		err = errors.Join(err, newUsageError("unexpected argument %q: %s", arg, hint))
	}
	return err
}

// addFlags adds every flag to cmd and returns it, so that the same arguments are valid
// for plan, apply and destroy. The help of cmd lists only the flags that it uses.
func (c *commandLine) addFlags(cmd *cobra.Command) *cobra.Command {
	// cobra retains each flag that has a completion function in a global map.
	isCompleting := len(c.process.Args) > 0 && strings.HasPrefix(c.process.Args[0], cobra.ShellCompRequestCmd)
	for _, in := range new(invocation).listInputs() {
		if in.isActionOnly {
			continue
		}
		flag := cmd.Flags().VarPF(flagValue{in, c.flags}, in.getFlagName(), in.shorthand, strings.ReplaceAll(in.help, "`", ""))
		if in.isList {
			flag.Usage += " Repeatable."
		}
		flag.Hidden = !slices.Contains(strings.Fields(in.commands), cmd.Name())
		if in.isBoolean {
			flag.NoOptDefVal = "true"
		}
		if complete := c.newCompletionFunc(in); isCompleting && complete != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // the flag exists
		}
	}
	return cmd
}

// flagValue stores the raw values of a flag. parseInputs parses them together with the INPUT_ variables.
type flagValue struct {
	input
	rawValues flagValues
}

func (f flagValue) Type() string   { return f.placeholder }
func (f flagValue) String() string { return f.defaultValue }

func (f flagValue) Set(rawValue string) error {
	if !f.isList {
		delete(f.rawValues, f.name)
	}
	f.rawValues[f.name] = append(f.rawValues[f.name], rawValue)
	return nil
}
