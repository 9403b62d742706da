# Needs Go and make; scripts/tools.sh fetches the rest.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
export GKEUP := $(CURDIR)/bin/gkeup

# Without these tags, gRPC's trace pages and kustomize's plugin loader keep all dead code in the binary.
TAGS := grpcnotrace,kustomize_disable_go_plugin_support
BUILD := go build -tags $(TAGS)
# $(call TEST,NAME) is go test, with a summary of failures and a log in bin/test-NAME.json.
TEST = $(CURDIR)/.tools/bin/gotestsum --hide-summary=skipped --jsonfile $(CURDIR)/bin/test-$(1).json --

.PHONY: build demo sandbox test lint unit e2e chaos node charts peers image real bench generate tools

build:
	$(BUILD) -ldflags '-s -w' -o bin/gkeup .

bin/sandbox: $(shell find e2e/sandbox e2e/cmd -type f) e2e/go.mod
	cd e2e && go build -o ../bin/sandbox ./cmd/sandbox

tools:
	@scripts/tools.sh kubernetes

demo: build bin/sandbox tools
	bin/sandbox run -- sh -ec '"$$GKEUP" apply; echo; "$$GKEUP" apply; echo; "$$GKEUP" destroy --yes --allow-delete Cluster/demo'

sandbox: build bin/sandbox tools
	bin/sandbox serve

test: lint unit e2e
	@.tools/bin/gotestsum --format none --hide-summary=failed --raw-command -- cat bin/test-*.json

lint:
	@scripts/tools.sh linter checks
	go vet ./...
	golangci-lint run ./...
	cd e2e && go vet -tags node,peers,image,real ./... && golangci-lint run --build-tags node,peers,image,real ./...
	actionlint

unit:
	@scripts/tools.sh runner
	$(call TEST,unit) -tags $(TAGS) -race ./...
	$(call TEST,model) -tags $(TAGS) ./internal/modeltest
	node --test action/*.test.js

# The scenarios drive a binary that has the race detector.
e2e: tools
	@scripts/tools.sh runner checks clients
	$(BUILD) -race -o bin/gkeup-race .
	cd e2e && GKEUP=$(GKEUP)-race GORACE='atexit_sleep_ms=0 halt_on_error=1' $(call TEST,e2e) -count=1 -timeout 40m ./...

# Each e2e test has a process, and so a control plane, of its own: one that all of them share is overloaded.
chaos: build tools
	@scripts/tools.sh clients
	GKEUP_CHAOS=full go test -tags $(TAGS) -count=1 -timeout 2h -run Property ./internal/chart ./internal/modeltest
	cd e2e && tests=$$(go test -list 'Chaos|Growth|Property' . | grep ^Test) && echo "$$tests" | GKEUP_CHAOS=full xargs -P 3 -I{} go test -count=1 -timeout 2h -run '^{}$$' .

charts: build tools
	@scripts/tools.sh clients
	@test -d "$(CHARTS)" || { echo "usage: make charts CHARTS=DIRECTORY" >&2; exit 1; }
	cd e2e && GKEUP_CHARTS="$(abspath $(CHARTS))" go test -count=1 -timeout 0 -v -run RealCharts .

# QEMU forwards whatever its guest sends, so it runs in a network namespace with only loopback.
node: build tools
	@scripts/node-guest.sh
	cd e2e && go test -c -tags node -o ../bin/node.test .
	cd e2e && unshare --net sh -c 'ip link set lo up && exec ../bin/node.test -test.v -test.timeout 1h -test.parallel 2 -test.run TestNode'

peers: build tools
	@scripts/tools.sh peers
	cd e2e && go test -count=1 -timeout 30m -tags peers -run Peers .

image: build tools
	cd e2e && go test -count=1 -timeout 30m -v -tags image -run Image .

real: build
	cd e2e && go test -count=1 -timeout 4h -v -tags real -run Real .

# In a network namespace with only loopback, because gcloud and Terraform contact their vendors.
# The image suites need root: buildah cannot set groups in a user namespace.
bench: build tools
	@scripts/tools.sh clients peers helmfile
	cd e2e && go build -o ../bin/bench ./bench
	cd e2e && unshare $(if $(filter 0,$(shell id -u)),,--map-root-user) --net sh -c 'ip link set lo up && exec ../bin/bench $(FLAGS)'

generate:
	go generate ./...
