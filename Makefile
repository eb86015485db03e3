# docs/testing.md explains these targets.

WITH_SERVERS := go run ./internal/cmd/withservers
MODULES := $(dir $(wildcard go.mod bench/go.mod))
# The simulations, and the tests that start hundreds of processes, are many times slower under the race detector.
WITHOUT_RACE := internal/crash internal/span internal/history
PACKAGES ?= $$(go list ./... | grep -v $(WITHOUT_RACE:%=-e /%$$))
# Vetting is left to make lint.
GO_TEST := go test -vet=off -count=1 -timeout 20m

GOLANGCI_LINT := 2.12.2
ACTIONLINT := 1.7.12
CACHE := $(or $(VERSA_TEST_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/versa-test)
LINTERS := $(abspath $(CACHE))/lint-$(GOLANGCI_LINT)-$(ACTIONLINT)

.PHONY: test test-packages galera soak bench servers lint

# A rarer garbage collection saves the race detector, the compiler and the linters much of their time.
test lint: export GOGC = 400

test:
	@$(WITH_SERVERS) -browser $(MAKE) --no-print-directory test-packages

# Without this GORACE each test program sleeps for a second as it ends. The crash tests mostly wait, so more run at once than there are cores.
test-packages:
	@GORACE="atexit_sleep_ms=0 $$GORACE" $(GO_TEST) -race $(TESTFLAGS) $(PACKAGES)
ifeq ($(origin PACKAGES),file)
	$(GO_TEST) -parallel 6 $(TESTFLAGS) $(WITHOUT_RACE:%=./%)
endif

galera:
	go test -tags galera -count=1 -p 1 -run TestGalera -timeout 20m $(TESTFLAGS) ./backends/mysql ./conformance

soak:
	@VERSA_SOAK=full $(WITH_SERVERS) go test -count=1 -run TestSoak -timeout 3h -v ./internal/soak

bench:
	@$(WITH_SERVERS) go -C bench run . $(BENCHFLAGS)

servers:
	@$(WITH_SERVERS)

lint: $(LINTERS)/bin/golangci-lint
	for module in $(MODULES); do \
		(cd $$module && $(LINTERS)/bin/golangci-lint run --allow-serial-runners --build-tags galera ./... && go vet ./... && go mod tidy -diff) || exit 1; \
	done
	$(LINTERS)/bin/actionlint .github/workflows/*.yml

$(LINTERS)/bin/golangci-lint:
	@command -v micromamba >/dev/null || { echo "make lint installs its linters with micromamba: see https://mamba.readthedocs.io" >&2; exit 1; }
	micromamba create --yes --quiet --override-channels --channel conda-forge --root-prefix $(abspath $(CACHE))/mamba \
		--prefix $(LINTERS) golangci-lint=$(GOLANGCI_LINT) actionlint=$(ACTIONLINT)
