GOLANGCI_LINT_VERSION := v2.12.2
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tminus
GOLANGCI_LINT ?= $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
FUZZTIME ?= 10s

.PHONY: build run test race integration matrix conformance faults lint fuzz

build: ## bin/tminus
	CGO_ENABLED=0 go build -o bin/tminus ./cmd/tminus

run: build ## the embedded broker on 127.0.0.1:9876; ARGS='--upstream host:port' adds flags
	bin/tminus serve $(ARGS)

test: ## needs only Go
	go test ./...

race: ## the same under the race detector, which needs a C compiler
	go test -race ./...

integration: ## real brokers and clients; needs a JDK and Maven
	integration/run $(ARGS)

matrix: ## every client and feature of docs/compatibility.md
	TMINUS_MATRIX=1 integration/run -run Matrix $(ARGS)

conformance: ## tminus check against every broker of docs/compatibility.md
	TMINUS_CONFORMANCE=1 integration/run -run '^TestCheckTable$$' $(ARGS)

faults: ## every fault scenario, on a fresh seed
	TMINUS_FAULTS=all integration/run -v -run '^TestFaults$$' $(ARGS)

lint: $(GOLANGCI_LINT)
	go vet -tags integration ./...
	$(GOLANGCI_LINT) run
	go mod tidy -diff

fuzz: ## every fuzz target, for FUZZTIME each
	@set -e; for dir in $$(grep -rl --include='*_test.go' '^func Fuzz' . | xargs -n1 dirname | sort -u); do \
		for target in $$(go test -list '^Fuzz' $$dir | grep '^Fuzz'); do \
			echo "$$dir $$target"; go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$dir; \
		done; \
	done

$(CACHE)/golangci-lint-%/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
