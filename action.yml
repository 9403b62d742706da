# Generated from internal/cli/inputs.go by `go generate ./internal/cli`. Do not edit.
name: gkeup
description: Deploy a directory of YAML manifests to GKE, and pass the address of the app to the next step.
branding:
  icon: upload-cloud
  color: blue

inputs:
  command:
    description: "The command: `apply`, `plan`, `destroy`, `validate`, `export`, `sweep`, `list`, `history`, `status` or `rollback`."
    default: "apply"
  manifests:
    description: "Files, directories, globs, kustomize directories and charts; `-` is standard input. A list."
    default: "manifests"
  namespace:
    description: "The namespace of the release, and of objects that have none. Default: the context's, or `default`."
  release:
    description: "The name of this set of objects. It enables a record, a lock, pruning and expiry."
  images:
    description: "Images to deploy: `REPO:TAG`, `REPO@DIGEST` or `OLD=NEW`. A list."
  pin_images:
    description: "Resolve each tag in `images` to a digest, and deploy `REPO:TAG@DIGEST`."
    default: "true"
  values:
    description: "Values files for a chart directory in `manifests`. A later file overrides an earlier one. A list."
  vars:
    description: "Values for `${NAME}` in the manifests, `release` and `namespace`, as `NAME=value`. A list."
  vars_file:
    description: "Files of variables in dotenv format. `vars` and `secrets` override them. A list."
  secrets:
    description: "Masked values for `${NAME}`: the `NAME` of an environment variable, or `NAME=projects/PROJECT/secrets/SECRET` for Secret Manager. A list."
  project_id:
    description: "The Google Cloud project. Default: that of the Cluster document or of the credentials."
  location:
    description: "The cluster's region or zone."
  cluster_name:
    description: "The GKE cluster. Without a Cluster document it is used, and never changed or deleted."
  kubeconfig:
    description: "The kubeconfig, when no Google input is set. Default: as for kubectl."
  context:
    description: "The kubeconfig's context."
  endpoint:
    description: "The control plane endpoint: `auto`, `dns`, `public`, `private` or `gateway`."
    default: "auto"
  workload_identity_provider:
    description: "Authenticate with the job's OIDC token: `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME`."
  service_account:
    description: "A service account to impersonate."
  min_nodes:
    description: "The number of Ready nodes required before workloads are applied. Default: the size of new pools, or 1."
  wait:
    description: "Wait until the workloads are ready and have their addresses."
    default: "true"
  stabilization_period:
    description: "How long a new container with no readiness or startup probe must run without an exit. `0s` disables it."
    default: "10s"
  timeout:
    description: "The timeout for each wait on Kubernetes."
    default: "10m"
  cluster_timeout:
    description: "The timeout for waits on GKE."
    default: "90m"
  wait_for_url:
    description: "Wait until this URL returns 2xx. It may use outputs, as in `http://${lb_ip}/healthz`."
  load_balancer:
    description: "The Service, Ingress or Gateway behind `lb_ip`, as `[NAMESPACE/]Kind/NAME`, if there are several."
  outputs:
    description: "User-defined outputs, as `name=Kind/NAME:{.json.path}`. Each is waited for; none may come from a Secret. A list."
  only:
    description: "Write and prune only these objects, as `[NAMESPACE/]Kind/NAME` or `Chart/NAME` with wildcards. The others stay as they are. A list."
  skip:
    description: "Neither write nor prune these objects. It overrides `only`. A list."
  forget:
    description: "Objects that have left the manifests, and that leave the release without being deleted. A list."
  allow_delete:
    description: "Protected objects that may be deleted or replaced, as `[NAMESPACE/]Kind/NAME` with wildcards. A cluster needs its exact name. A list."
  adopt:
    description: "Take ownership of objects that belong to another release or deployment tool."
    default: "false"
  revert_edits:
    description: "Remove fields that were added by manual edits."
    default: "false"
  rerun:
    description: "Run these again although they are unchanged: `Job/NAME`, or `Chart/NAME` for its Jobs and hooks. Wildcards are allowed. A list."
  regenerate:
    description: "Charts whose generated passwords and certificates are discarded and generated again, as `Chart/NAME`. A list."
  canary:
    description: "Run a canary before each changed Deployment that has the annotation `gkeup/canary`. `false` deploys without one."
    default: "true"
  rollback:
    description: "If the run fails, restore the workloads that it changed."
    default: "false"
  revision:
    description: "The revision to restore, by default the newest successful one before the current one; or the revision whose changes `history` prints."
  history_limit:
    description: "The number of revisions that a release keeps, at most 100. `0` stores none."
    default: "10"
  plan_digest:
    description: "The output `plan_digest` of an approved plan. `apply` writes nothing unless its own plan has the same digest. An empty value is an error."
    default: "none"
  fail_on_change:
    description: "Exit with code 2 if the plan is not empty, or if live objects have drifted."
    default: "false"
  dry_run:
    description: "Print the plan without applying it."
    default: "false"
  ttl:
    description: "Let `sweep` delete what this run creates after this duration, such as `7d`. Setting it again renews it; `never` clears it."
  teardown:
    description: "Destroy the ephemeral release or cluster when the job ends, even if it fails. Implies `ttl: 24h`."
    default: "false"
  export_kubeconfig:
    description: "Write a private kubeconfig whose token refreshes, and set `KUBECONFIG` for later steps."
    default: "false"
  comment:
    description: "Keep one pull request comment per release up to date: `true`, or the pull request's number."
    default: "false"
  github_token:
    description: "The token for `comment`. Default: the job's own token in the action, and `GITHUB_TOKEN` elsewhere."
    default: ${{ github.token }}
  format:
    description: "The format of standard output: `text` or `json`."
    default: "text"
  verbose:
    description: "Print the content of created objects, untruncated diffs, and a line for every object."
    default: "false"
  "yes":
    description: "Do not prompt on a terminal before deleting or replacing."
    default: "false"
  binary:
    description: "A gkeup binary to run instead of the action's own."

outputs:
  lb_ip:
    description: "The IP address of `load_balancer`, of the only load balancer, or of the only external one."
  lb_hostname:
    description: "That load balancer's host name, if it has one."
  load_balancers:
    description: "Every load balancer, as JSON: `[{kind, namespace, name, ip, hostname}]`."
  changed:
    description: "`true` if the run changed anything, or the plan is not empty; otherwise `false`."
  images:
    description: "The images that the input `images` has set, with their digests. Pass it to that input to deploy the same build elsewhere."
  revision:
    description: "The number of the release's current revision."
  plan_digest:
    description: "The digest of the plan that `plan` printed, for the input `plan_digest` of `apply`."
  cluster_name:
    description: "The GKE cluster's name."
  cluster_endpoint:
    description: "The address of the control plane."
  kubeconfig:
    description: "The path of the file that `export_kubeconfig` wrote."
  document:
    description: "The Cluster document that `export` printed."
  result:
    description: "In a job, the path of a file with the run's JSON result."

runs:
  using: node24
  main: action/main.js
  post: action/post.js
