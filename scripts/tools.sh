#!/bin/sh
# Installs pinned programs in .tools/bin, and skips a set that is already installed.
#
#   scripts/tools.sh kubernetes   the control plane and kubectl, for the sandbox
#   scripts/tools.sh linter       golangci-lint
#   scripts/tools.sh runner       gotestsum
#   scripts/tools.sh checks       act, actionlint and, if there is none, node
#   scripts/tools.sh clients      Helm, sops and age, for the scenarios
#   scripts/tools.sh peers        gcloud, Terraform (providers in .tools/plugins) and kapp
#   scripts/tools.sh helmfile     helmfile, for the benchmark
set -eu

KUBERNETES=1.34.3
GOLANGCI_LINT=2.16.0
GOTESTSUM=1.13.0
NODE=26
ACT=0.2.87
ACTIONLINT=1.7.12
GCLOUD=588.0.0
TERRAFORM=1.15.5
GOOGLE_PROVIDER=7.33.0
KUBERNETES_PROVIDER=3.1.0
HELM=4.2.0
SOPS=3.13.1
AGE=1.3.1
HELMFILE=1.5.2
KAPP=0.64.0

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
conda=$(command -v micromamba || command -v conda || true)

exit_with_error() {
	echo "tools.sh: $*" >&2
	exit 1
}

# install_from_conda "PROGRAMS" PACKAGE... installs the packages and links the programs.
install_from_conda() {
	programs=$1
	shift
	rm -rf "${tools:?}/$set"
	"$conda" create --yes --quiet --prefix "$tools/$set" --override-channels --channel conda-forge "$@" >&2
	for program in $programs; do
		ln -sf "../$set/bin/$program" "$tools/bin/$program"
	done
}

# download_release PROGRAM fetches one program of the official Kubernetes release.
download_release() {
	url=https://dl.k8s.io/release/v$KUBERNETES/bin/linux/$(go env GOHOSTARCH)/$1
	curl -fsSL --retry 3 -o "$tools/$1.part" "$url"
	echo "$(curl -fsSL --retry 3 "$url.sha256")  $tools/$1.part" | sha256sum --check --quiet
	chmod +x "$tools/$1.part"
	mv "$tools/$1.part" "$tools/bin/$1"
}

install_kubernetes() {
	programs="kube-apiserver kube-controller-manager kube-scheduler kubectl"
	if [ -n "$conda" ]; then
		install_from_conda "$programs" "kubernetes-server=$KUBERNETES" "kubernetes-client=$KUBERNETES"
		return
	fi
	[ "$(uname)" = Linux ] || exit_with_error "Kubernetes releases its servers for Linux only; install micromamba or conda"
	for program in $programs; do
		download_release "$program"
	done
}

# build_from_source PROGRAM PACKAGE VERSION builds a program with the project's Go. It uses a
# temporary module, because go install needs a version list that some proxies do not serve.
build_from_source() {
	module_directory=$(mktemp -d)
	(cd "$module_directory" && go mod init tools && go get "$2@v$3" && go build -o "$tools/bin/$1" "$2") >&2
	rm -rf "$module_directory"
}

install_linter() {
	# A linter that was built with an older Go cannot load the standard library.
	build_from_source golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint "$GOLANGCI_LINT"
}

install_runner() {
	build_from_source gotestsum gotest.tools/gotestsum "$GOTESTSUM"
}

install_checks() {
	if [ -n "$conda" ]; then
		install_from_conda "act actionlint" "act=$ACT" "actionlint=$ACTIONLINT"
		if ! command -v node >/dev/null; then
			"$conda" install --yes --quiet --prefix "$tools/$set" --override-channels --channel conda-forge "nodejs=$NODE" >&2
			ln -sf "../$set/bin/node" "$tools/bin/node"
		fi
		return
	fi
	command -v node >/dev/null || exit_with_error "the action's tests need Node.js $NODE; install it, or micromamba or conda"
	build_from_source act github.com/nektos/act "$ACT"
	build_from_source actionlint github.com/rhysd/actionlint/cmd/actionlint "$ACTIONLINT"
}

install_clients() {
	if [ -n "$conda" ]; then
		install_from_conda "helm sops age age-keygen" "kubernetes-helm=$HELM" "go-sops=$SOPS" "age=$AGE"
		return
	fi
	build_from_source helm helm.sh/helm/v4/cmd/helm "$HELM"
	build_from_source sops github.com/getsops/sops/v3/cmd/sops "$SOPS"
	build_from_source age filippo.io/age/cmd/age "$AGE"
	build_from_source age-keygen filippo.io/age/cmd/age-keygen "$AGE"
}

install_helmfile() {
	[ -n "$conda" ] || exit_with_error "helmfile comes from conda-forge; install micromamba or conda"
	install_from_conda helmfile "helmfile=$HELMFILE"
}

install_peers() {
	[ -n "$conda" ] || exit_with_error "the peers come from conda-forge; install micromamba or conda"
	install_from_conda terraform "google-cloud-sdk=$GCLOUD" "terraform=$TERRAFORM" \
		"terraform-provider-google=$GOOGLE_PROVIDER" "terraform-provider-kubernetes=$KUBERNETES_PROVIDER"
	ln -sfn peers/plugins "$tools/plugins"
	# gcloud must run on the Python that came with it.
	printf '#!/bin/sh\nCLOUDSDK_PYTHON="%s/python" exec "%s/gcloud" "$@"\n' "$tools/peers/bin" "$tools/peers/bin" >"$tools/bin/gcloud"
	chmod +x "$tools/bin/gcloud"
	build_from_source kapp carvel.dev/kapp/cmd/kapp "$KAPP"
}

[ $# -gt 0 ] || exit_with_error "usage: tools.sh kubernetes|linter|runner|checks|clients|peers|helmfile..."
mkdir -p "$tools/bin"
for set; do
	case $set in
	kubernetes) pins=$KUBERNETES ;;
	linter) pins="$GOLANGCI_LINT $(go env GOVERSION)" ;;
	runner) pins=$GOTESTSUM ;;
	checks) pins="$ACT $ACTIONLINT" ;;
	clients) pins="$HELM $SOPS $AGE" ;;
	peers) pins="$GCLOUD $TERRAFORM $GOOGLE_PROVIDER $KUBERNETES_PROVIDER $KAPP" ;;
	helmfile) pins=$HELMFILE ;;
	*) exit_with_error "unknown tool set $set; expected kubernetes, linter, runner, checks, clients, peers or helmfile" ;;
	esac
	if [ "$(cat "$tools/$set.pins" 2>/dev/null)" != "$pins" ]; then
		echo "Installing $set ($pins) in .tools" >&2
		"install_$set"
		echo "$pins" >"$tools/$set.pins"
	fi
done
