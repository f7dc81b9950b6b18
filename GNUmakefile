SHELL := /bin/bash
.DEFAULT_GOAL := help

# One set of build flags for everything but the race detector, so that the
# cloud SDKs are compiled twice and not five times.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

GOLANGCI_LINT ?= golangci-lint
SEED ?= 1
RUNS ?= 10000
BENCHMARKS ?= ./plugins/internal/tests/outages ./plugins/internal/tests/soak ./plugins/internal/tests/bench ./plugins/internal/tests/e2e

STORIES := plugins/internal/tests/scenario
PROVIDER := examples/provider
DRIVERS := aws-asg aws-ec2-fleet capacity-aware gce-mig nomad-demand
PLATFORMS ?= $(foreach os,linux darwin windows,$(os)/amd64 $(os)/arm64)
UNRELEASED = $(shell sed -n 's/^const unreleased = "\(.*\)"/\1/p' sdkext/cli/version.go)
COMMIT = $(shell git describe --always --dirty --exclude '*' 2>/dev/null)
VERSION ?= $(or $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null),$(UNRELEASED)$(addprefix +,$(COMMIT)))
PLUGIN_LDFLAGS = -s -w -X $(shell go list -m)/sdkext/cli.stamped=$(VERSION)

.PHONY: help build install dist agent demo test test-provider race-stories test-integration simulate mutate bench lint tidy

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the plugins into bin/plugins/
	go build -ldflags '$(PLUGIN_LDFLAGS)' -o bin/plugins/ ./plugins/...

# A running plugin cannot be overwritten, and a half-copied one must never be
# started, so each is renamed into place.
install: ## Build, and copy the plugins into PLUGIN_DIR; safe while the agent runs
	$(if $(PLUGIN_DIR),,$(error name the agent's plugin_dir, as in: make install PLUGIN_DIR=/opt/nomad-autoscaler/plugins))
	@$(MAKE) --no-print-directory build
	@set -e; dir="$(PLUGIN_DIR)"; dir="$${dir/#\~\//$$HOME/}"; mkdir -p "$$dir"; \
	for file in $(addsuffix $(shell go env GOEXE),$(DRIVERS)); do \
		install -m 0755 "bin/plugins/$$file" "$$dir/.$$file.new"; \
		mv -f "$$dir/.$$file.new" "$$dir/$$file"; \
	done; \
	echo "Installed $(VERSION) in $$dir. Restart the agent to use it."

dist: ## Build release archives and checksums for PLATFORMS into dist/
	go run ./scripts/dist -version '$(VERSION)' -ldflags '$(PLUGIN_LDFLAGS)' -platforms '$(PLATFORMS)'

agent: bin/nomad-autoscaler ## Build the pinned, unmodified agent into bin/

bin/nomad-autoscaler: scripts/agent/go.mod scripts/agent/go.sum
	go build -C scripts/agent -o ../../$@ github.com/hashicorp/nomad-autoscaler
	@touch $@

demo: build agent ## Run the real agent and plugins against a fake cloud
	go run ./examples/demo

# The stories take five times as long under the race detector. The simulation
# drives the same loop, strategy and providers with it on.
test: build agent test-provider ## Run every test that needs only Go and make
	CGO_ENABLED=1 go test -race -parallel 8 -timeout 20m $$(go list ./... | grep -v '/$(STORIES)$$')
	go test -parallel 8 -timeout 20m ./$(STORIES)

test-provider: agent ## Test the example provider, which is a module of its own
	go test -C $(PROVIDER) ./...

race-stories: ## Run the outage stories under the race detector too
	CGO_ENABLED=1 go test -race -parallel 8 -timeout 30m ./$(STORIES)

# These tests mostly wait, so those that start Nomad run on OTHER_NOMAD, a
# directory that holds another version, at the same time.
INTEGRATION := go test -tags integration -run '^TestIntegration' -count 1 -timeout 20m
WITH_NOMAD := ./sdkext/cloudtest/fakenomad ./sdkext/internal/nodes ./sdkext/ledger ./plugins/internal/tests/integration

test-integration: build agent ## Test against real Nomad (also that in OTHER_NOMAD), moto and promtool
ifdef OTHER_NOMAD
	test -x '$(OTHER_NOMAD)/nomad'
	go test -tags integration -run '^$$' $(WITH_NOMAD) # so that both runs find it compiled
	PATH="$(abspath $(OTHER_NOMAD)):$$PATH" $(INTEGRATION) -skip Moto $(WITH_NOMAD) & \
	$(INTEGRATION) ./...; first=$$?; wait $$! && exit $$first
else
	$(INTEGRATION) ./...
endif

simulate: ## Play RUNS random outages from seed SEED, checking the safety rules
	go test -C plugins/internal/tests/simulation -run '^TestSimulation$$' -timeout 0 -seed $(SEED) -runs $(RUNS) $(if $(TRACE),-trace-calls)

mutate: ## Take out each safeguard in turn, and see the seeds of "make test" catch it
	go run ./scripts/mutate

bench: build agent ## Measure outages and scale, and redraw the README's chart
	go test ./plugins/internal/tests/outages -tags bench -run '^TestBenchChart$$' -count 1 -chart '$(CURDIR)/docs/demand.svg'
	go test -tags bench -run '^TestBench' -skip '^TestBenchChart$$' -p 1 -count 1 -v -timeout 60m $(BENCHMARKS)

# The linter's cache holds findings with their paths. Shared between two
# checkouts, it reports the other's paths, to which no exclusion applies.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run golangci-lint and go vet
	go vet -tags integration,bench ./...
	go vet -C $(PROVIDER) ./...
	$(GOLANGCI_LINT) run ./...
	cd $(PROVIDER) && $(GOLANGCI_LINT) run --config '$(CURDIR)/.golangci.yml' ./...

tidy: ## Tidy go.mod, and that of the example provider, which follows it
	go mod tidy
	go mod tidy -C $(PROVIDER)
