package cli

import (
	"math"
	"strings"

	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/policy"
)

//go:generate go test -run TestGeneratedFiles_AreUpToDate -update

// input defines a flag, an INPUT_ variable, an entry in action.yml and a row of docs/inputs.md.
type input struct {
	name, shorthand string
	// defaultValue is in the syntax of the input.
	defaultValue string
	inputType
	// commands lists the commands that use the input, separated by spaces. The others ignore it.
	commands string
	// isActionOnly inputs have no flag.
	isActionOnly bool
	// rejectsEmpty makes an empty INPUT_ variable an error, instead of a request for defaultValue.
	rejectsEmpty bool
	help         string
}

func (in input) getFlagName() string     { return strings.ReplaceAll(in.name, "_", "-") }
func (in input) getVariableName() string { return inputPrefix + strings.ToUpper(in.name) }

const inputPrefix = "INPUT_"

// noDigest is the default of plan_digest. It tells an omitted input from an empty one, such as a missing job output.
const noDigest = "none"

func parseDigest(item string) (string, error) {
	if item == noDigest {
		return "", nil
	}
	return item, nil
}

// Sets of commands.
const (
	manifestCommands  = "apply plan destroy validate"
	renderCommands    = "apply plan validate"
	clusterCommands   = "apply plan destroy sweep list history status rollback"
	allCommands       = clusterCommands + " validate export"
	selectionCommands = "apply plan rollback"
	writeCommands     = "apply destroy sweep rollback"
)

// maxHistoryLimit bounds the size of a release's record.
const maxHistoryLimit = 100

// listInputs returns the input table, with each input bound to its field of r.
func (r *invocation) listInputs() []input {
	return []input{
		{name: "command", defaultValue: "apply", inputType: bindChoice(&r.command, listCommandNames()...), commands: allCommands, isActionOnly: true,
			help: "The command: `apply`, `plan`, `destroy`, `validate`, `export`, `sweep`, `list`, `history`, `status` or `rollback`."},
		{name: "manifests", shorthand: "f", defaultValue: "manifests", inputType: bindList("PATH", &r.Files.Paths, parseString), commands: manifestCommands + " sweep list history status rollback",
			help: "Files, directories, globs, kustomize directories and charts; `-` is standard input."},
		{name: "namespace", shorthand: "n", inputType: bindString("NAME", &r.Namespace), commands: clusterCommands + " validate",
			help: "The namespace of the release, and of objects that have none. Default: the context's, or `default`."},
		{name: "release", inputType: bindString("NAME", &r.Release), commands: manifestCommands + " history status rollback",
			help: "The name of this set of objects. It enables a record, a lock, pruning and expiry."},
		{name: "images", inputType: bindList("IMAGE", &r.Files.Images, transform.ParseImage), commands: manifestCommands,
			help: "Images to deploy: `REPO:TAG`, `REPO@DIGEST` or `OLD=NEW`."},
		{name: "pin_images", defaultValue: "true", inputType: bindBool(&r.PinImages), commands: "apply plan",
			help: "Resolve each tag in `images` to a digest, and deploy `REPO:TAG@DIGEST`."},
		{name: "values", inputType: bindList("PATH", &r.Files.ValuesFiles, parseString), commands: renderCommands,
			help: "Values files for a chart directory in `manifests`. A later file overrides an earlier one."},
		{name: "vars", placeholder: "NAME=VALUE", isList: true, isLiteral: true, parseItem: r.parseVariable, commands: manifestCommands + " history status rollback",
			help: "Values for `${NAME}` in the manifests, `release` and `namespace`, as `NAME=value`."},
		{name: "vars_file", inputType: bindList("PATH", &r.varsFiles, parseString), commands: manifestCommands + " history status rollback",
			help: "Files of variables in dotenv format. `vars` and `secrets` override them."},
		{name: "secrets", placeholder: "NAME", isList: true, parseItem: r.parseSecret, commands: manifestCommands,
			help: "Masked values for `${NAME}`: the `NAME` of an environment variable, or `NAME=projects/PROJECT/secrets/SECRET` for Secret Manager."},

		{name: "project_id", inputType: bindString("PROJECT", &r.Cluster.Project), commands: allCommands,
			help: "The Google Cloud project. Default: that of the Cluster document or of the credentials."},
		{name: "location", inputType: bindString("LOCATION", &r.Cluster.Location), commands: allCommands,
			help: "The cluster's region or zone."},
		{name: "cluster_name", inputType: bindString("NAME", &r.Cluster.Cluster), commands: allCommands,
			help: "The GKE cluster. Without a Cluster document it is used, and never changed or deleted."},
		{name: "kubeconfig", inputType: bindString("PATH", &r.Kubeconfig), commands: clusterCommands,
			help: "The kubeconfig, when no Google input is set. Default: as for kubectl."},
		{name: "context", inputType: bindString("NAME", &r.Context), commands: clusterCommands,
			help: "The kubeconfig's context."},
		{name: "endpoint", defaultValue: "auto", inputType: bindChoice(&r.Endpoint, "auto", "dns", "public", "private", "gateway"), commands: clusterCommands,
			help: "The control plane endpoint: `auto`, `dns`, `public`, `private` or `gateway`."},
		{name: "workload_identity_provider", inputType: bindString("PROVIDER", &r.Credentials.WorkloadIdentityProvider), commands: clusterCommands + " export",
			help: "Authenticate with the job's OIDC token: `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME`."},
		{name: "service_account", inputType: bindString("EMAIL", &r.Credentials.ServiceAccount), commands: clusterCommands + " export",
			help: "A service account to impersonate."},

		{name: "min_nodes", inputType: bindScalar("COUNT", &r.MinNodes, parseCount), commands: "apply",
			help: "The number of Ready nodes required before workloads are applied. Default: the size of new pools, or 1."},
		{name: "wait", defaultValue: "true", inputType: bindBool(&r.Wait), commands: "apply plan rollback",
			help: "Wait until the workloads are ready and have their addresses."},
		{name: "stabilization_period", defaultValue: "10s", inputType: bindScalar("DURATION", &r.StabilizationPeriod, parseDurationOrZero), commands: "apply rollback",
			help: "How long a new container with no readiness or startup probe must run without an exit. `0s` disables it."},
		{name: "timeout", defaultValue: "10m", inputType: bindScalar("DURATION", &r.Timeout, parseDuration), commands: clusterCommands,
			help: "The timeout for each wait on Kubernetes."},
		{name: "cluster_timeout", defaultValue: "90m", inputType: bindScalar("DURATION", &r.ClusterTimeout, parseDuration), commands: clusterCommands,
			help: "The timeout for waits on GKE."},
		{name: "wait_for_url", inputType: bindScalar("URL", &r.WaitForURL, parseURL), commands: "apply rollback",
			help: "Wait until this URL returns 2xx. It may use outputs, as in `http://${lb_ip}/healthz`."},
		{name: "load_balancer", inputType: bindScalar("OBJECT", &r.LoadBalancer, policy.ParseRef), commands: "apply status rollback",
			help: "The Service, Ingress or Gateway behind `lb_ip`, as `[NAMESPACE/]Kind/NAME`, if there are several."},
		{name: "outputs", inputType: bindList("OUTPUT", &r.Outputs, r.parseOutput), commands: "apply status rollback",
			help: "User-defined outputs, as `name=Kind/NAME:{.json.path}`. Each is waited for; none may come from a Secret."},

		{name: "only", inputType: bindList("PATTERN", &r.Selection.Only, policy.ParsePattern), commands: selectionCommands,
			help: "Write and prune only these objects, as `[NAMESPACE/]Kind/NAME` or `Chart/NAME` with wildcards. The others stay as they are."},
		{name: "skip", inputType: bindList("PATTERN", &r.Selection.Skip, policy.ParsePattern), commands: selectionCommands,
			help: "Neither write nor prune these objects. It overrides `only`."},
		{name: "forget", inputType: bindList("PATTERN", &r.Forget, policy.ParsePattern), commands: selectionCommands,
			help: "Objects that have left the manifests, and that leave the release without being deleted."},
		{name: "allow_delete", inputType: bindList("PATTERN", &r.AllowDelete, policy.ParsePattern), commands: "apply plan destroy sweep rollback",
			help: "Protected objects that may be deleted or replaced, as `[NAMESPACE/]Kind/NAME` with wildcards. A cluster needs its exact name."},
		{name: "adopt", defaultValue: "false", inputType: bindBool(&r.Adopt), commands: "apply plan rollback",
			help: "Take ownership of objects that belong to another release or deployment tool."},
		{name: "revert_edits", defaultValue: "false", inputType: bindBool(&r.RevertEdits), commands: "apply plan rollback",
			help: "Remove fields that were added by manual edits."},
		{name: "rerun", inputType: bindList("PATTERN", &r.Rerun, policy.ParsePattern), commands: "apply plan",
			help: "Run these again although they are unchanged: `Job/NAME`, or `Chart/NAME` for its Jobs and hooks. Wildcards are allowed."},
		{name: "regenerate", inputType: bindList("PATTERN", &r.Regenerate, policy.ParsePattern), commands: "apply plan",
			help: "Charts whose generated passwords and certificates are discarded and generated again, as `Chart/NAME`."},
		{name: "canary", defaultValue: "true", inputType: bindBool(&r.Canary), commands: "apply plan",
			help: "Run a canary before each changed Deployment that has the annotation `gkeup/canary`. `false` deploys without one."},
		{name: "rollback", defaultValue: "false", inputType: bindBool(&r.Rollback), commands: "apply",
			help: "If the run fails, restore the workloads that it changed."},
		{name: "revision", inputType: bindInteger(&r.Revision, 1, math.MaxInt32), commands: "rollback history",
			help: "The revision to restore, by default the newest successful one before the current one; or the revision whose changes `history` prints."},
		{name: "history_limit", defaultValue: "10", inputType: bindInteger(&r.HistoryLimit, 0, maxHistoryLimit), commands: "apply rollback",
			help: "The number of revisions that a release keeps, at most 100. `0` stores none."},
		{name: "plan_digest", defaultValue: noDigest, rejectsEmpty: true, inputType: bindScalar("DIGEST", &r.PlanDigest, parseDigest), commands: "apply",
			help: "The output `plan_digest` of an approved plan. `apply` writes nothing unless its own plan has the same digest. An empty value is an error."},
		{name: "fail_on_change", defaultValue: "false", inputType: bindBool(&r.failOnChange), commands: "plan status",
			help: "Exit with code 2 if the plan is not empty, or if live objects have drifted."},
		{name: "dry_run", defaultValue: "false", inputType: bindBool(&r.DryRun), commands: "destroy sweep rollback",
			help: "Print the plan without applying it."},
		{name: "ttl", inputType: bindScalar("DURATION", &r.TTL, parseTTL), commands: "apply plan",
			help: "Let `sweep` delete what this run creates after this duration, such as `7d`. Setting it again renews it; `never` clears it."},
		{name: "teardown", defaultValue: "false", inputType: bindBool(&r.teardown), commands: "apply", isActionOnly: true,
			help: "Destroy the ephemeral release or cluster when the job ends, even if it fails. Implies `ttl: 24h`."},

		{name: "export_kubeconfig", defaultValue: "false", inputType: bindBool(&r.exportKubeconfig), commands: "apply plan",
			help: "Write a private kubeconfig whose token refreshes, and set `KUBECONFIG` for later steps."},
		{name: "comment", defaultValue: "false", placeholder: "NUMBER", isBoolean: true, parseItem: r.parseComment, commands: manifestCommands + " rollback",
			help: "Keep one pull request comment per release up to date: `true`, or the pull request's number."},
		{name: "github_token", inputType: bindString("TOKEN", &r.githubToken), commands: manifestCommands + " rollback",
			help: "The token for `comment`. Default: the job's own token in the action, and `GITHUB_TOKEN` elsewhere."},
		{name: "format", shorthand: "o", defaultValue: "text", inputType: bindChoice(&r.format, "text", "json"), commands: allCommands,
			help: "The format of standard output: `text` or `json`."},
		{name: "verbose", shorthand: "v", defaultValue: "false", inputType: bindBool(&r.Verbose), commands: writeCommands + " plan history",
			help: "Print the content of created objects, untruncated diffs, and a line for every object."},
		{name: "yes", shorthand: "y", defaultValue: "false", inputType: bindBool(&r.yes), commands: writeCommands,
			help: "Do not prompt on a terminal before deleting or replacing."},
		{name: "binary", inputType: bindString("PATH", new(string)), commands: allCommands, isActionOnly: true, // the launcher reads it
			help: "A gkeup binary to run instead of the action's own."},
	}
}
