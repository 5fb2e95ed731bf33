GOLANGCI_LINT_VERSION := v2.12.2
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tminus
GOLANGCI_LINT ?= $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
FUZZTIME ?= 10s
RACED ?= ./...
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

# What is tested is what is shipped, and every target shares one build cache.
export CGO_ENABLED := 0

.PHONY: build dist run test race integration matrix conformance setups faults everything bench screenshot lint fuzz generate

build: ## bin/tminus
	go build -o bin/tminus ./cmd/tminus

dist: build ## static archives and their checksums, in dist/
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		name=tminus-$(VERSION)-$$platform; echo "dist/$$name.tar.gz"; mkdir -p dist/$$name/completions; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} \
			go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o dist/$$name/tminus ./cmd/tminus; \
		for shell in bash zsh fish; do bin/tminus completion $$shell >dist/$$name/completions/tminus.$$shell; done; \
		cp -R README*.md LICENSE docs deploy dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

run: build ## the embedded broker on 127.0.0.1:9876; ARGS='--upstream host:port' adds flags
	bin/tminus serve $(ARGS)

test: ## needs only Go. Several packages mostly wait, so four run at a time
	go test -p 4 ./...

race: ## the same under the race detector, which needs a C compiler. The tag spares it compiling zstd
	CGO_ENABLED=1 go test -p 4 -race -tags pebblegozstd $(RACED) $(ARGS)

integration: ## real brokers and clients; needs a JDK and Maven
	integration/run $(ARGS)

matrix: ## every client and feature of docs/compatibility.md
	TMINUS_MATRIX=1 integration/run -parallel 32 -run Matrix $(ARGS)

conformance: ## tminus check against every broker of docs/compatibility.md
	TMINUS_CONFORMANCE=1 integration/run -run '^TestCheckTable$$' $(ARGS)

setups: ## brokers with special settings, and Apache's proxy
	TMINUS_SETUPS=1 integration/run -parallel 3 $(ARGS)

faults: ## every fault scenario, on a fresh seed
	TMINUS_FAULTS=all integration/run -parallel 32 -v -run '^TestFaults$$' $(ARGS)

everything: ## all tests and checks, with no sampling; about an hour
	TMINUS_SAMPLE=all $(MAKE) -j1 lint test race integration matrix conformance setups faults fuzz

bench: ## tminus and its peers in turn, for 75 minutes; rewrites docs/performance.md. BENCH=Relay runs one part
	TMINUS_BENCH=1 integration/run -v -timeout 3h -run '^$$' -bench '^BenchmarkPublished$(BENCH)' -benchtime 1x $(ARGS)

screenshot: ## retakes the READMEs' pictures of the console; needs a quiet machine and a Chinese font
	TMINUS_PICTURES=$(CURDIR)/docs/images integration/run -run '^TestConsolePicture$$'

# The linter caches findings with their paths, so two checkouts that share a cache get false findings.
lint: $(GOLANGCI_LINT)
	go vet -tags integration ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $(GOLANGCI_LINT) run
	go mod tidy -diff

generate: ## the Go code of the .proto files, which is committed; needs protoc
	GOBIN=$(CACHE) go install google.golang.org/protobuf/cmd/protoc-gen-go
	protoc --plugin=$(CACHE)/protoc-gen-go --proto_path=tminus=. --go_out=. \
		--go_opt=module=github.com/tminus-mq/tminus tminus/internal/wire/v1pb/v1.proto tminus/internal/wire/v2pb/v2.proto

# Go's fuzzer sometimes reports the end of its own time as a failure, so a target gets a second try.
# An input that really fails is saved under testdata, and fails the second try too.
fuzz: ## every fuzz target, for FUZZTIME each
	@set -e; fuzz() { go test -run '^$$' -fuzz "^$$1\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s $$2; }; \
	for dir in $$(grep -rl --include='*_test.go' '^func Fuzz' . | xargs -n1 dirname | sort -u); do \
		for target in $$(go test -list '^Fuzz' $$dir | grep '^Fuzz'); do \
			echo "$$dir $$target"; fuzz $$target $$dir || fuzz $$target $$dir; \
		done; \
	done

$(CACHE)/golangci-lint-%/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
