BINARY := $(CURDIR)/bin/agent-sidecar
GOBUILD := CGO_ENABLED=0 go build -trimpath -ldflags='-s -w'

# The race detector needs a C compiler, which `make test` does not insist on.
RACE := $(if $(shell command -v $$(go env CC)),-race)

export AGENT_SIDECAR_TEST_BINARY := $(BINARY)

.PHONY: build demo test lint test-sandbox

build:
	$(GOBUILD) -o $(BINARY) ./cmd/agent-sidecar

demo: build
	$(BINARY) demo

test: build
	go test $(RACE) -count=1 -tags jsonrpc2poison ./...

test-sandbox:
	scripts/test-sandbox

lint:
	go vet ./...
	GOOS=darwin go vet ./...
	$$(scripts/conda-tool golangci-lint=2.12.2)/golangci-lint run
