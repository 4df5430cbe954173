BINARY := $(CURDIR)/bin/agent-sidecar
EXECUTOR := $(dir $(BINARY))agent-sidecar-executor-$(shell go env GOOS)-$(shell go env GOARCH)
PREFIX ?= $(HOME)/.local
GOBUILD := go build -ldflags='-s -w'

# The binary, the suites and the linters compile alike, so they share the build cache. Vet is one of the linters.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false -vet=off

# The race detector needs a C compiler, which `make test` does not insist on.
# Left alone, it also sleeps for a second as each process exits.
GOTEST := $(if $(shell command -v $$(go env CC)),CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race,go test)

export AGENT_SIDECAR_TEST_BINARY := $(BINARY)

.PHONY: bench bench-index build dist install test-ssh demo test test-caseless test-containers test-dist test-faults test-interop test-live lint test-sandbox test-toolchains

build:
	$(GOBUILD) -o $(BINARY) ./cmd/agent-sidecar
	$(GOBUILD) -o $(EXECUTOR) ./cmd/agent-sidecar-executor

dist:
	scripts/dist $(PLATFORMS)

# After `make dist`, this installs the other platforms' executors too.
install: build
	mkdir -p "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/libexec/agent-sidecar"
	install -m 755 "$(BINARY)" "$(DESTDIR)$(PREFIX)/bin/"
	install -m 755 $(filter-out %/$(notdir $(EXECUTOR)),$(wildcard dist/agent-sidecar-executor-*)) "$(EXECUTOR)" \
		"$(DESTDIR)$(PREFIX)/libexec/agent-sidecar/"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) [ -n "$(DESTDIR)" ] || \
		printf '\n%s is not on your PATH. Add this to the start-up file of your shell:\n  export PATH="%s:$$PATH"\n' "$(PREFIX)/bin" "$(PREFIX)/bin" ;; esac

demo: build
	$(BINARY) demo

test: build
	$(GOTEST) -count=1 -tags jsonrpc2poison ./...

test-ssh: build
	scripts/apt-need openssh-server openssh-client bubblewrap tcsh fish zsh tmux
	go test -count=1 ./envs/local/loginshell
	go test -count=1 -tags ssh -run SSH ./e2e

test-containers: build
	scripts/test-containers $(ARGS)

test-sandbox: build
	scripts/test-sandbox

# ARGS go to the test, as in ARGS='-test.run Builds/cargo'.
test-toolchains: build
	scripts/test-toolchains $(ARGS)

# This mounts a disk that ignores case, so on Linux it takes root or sudo.
test-caseless: build
	scripts/apt-need exfat-fuse exfatprogs
	go test -count=1 -tags caseless -run Caseless $(if $(filter 0,$(shell id -u)),,-exec 'sudo -E') ./envs ./session/mirror ./e2e/edits

test-dist:
	scripts/test-dist

test-interop: build
	scripts/test-interop

# This downloads a model, and is not part of CI.
test-live: build
	scripts/test-live $(ARGS)

# ARGS go to the test, as in ARGS='-seeds 1000'.
test-faults: build
	scripts/apt-need util-linux bubblewrap curl strace
	go test -count=1 -timeout 2h -tags faults -exec 'unshare --map-root-user --mount' ./e2e/faults $(ARGS)

# CODEX is the path of Codex's native binary, which is then kept offline. ARGS choose suites, and leave out the index.
bench: build
	scripts/apt-need openssh-client openssh-server rsync
	go build -o bin/bench ./e2e/bench
	$(if $(CODEX),scripts/loopback-only) bin/bench -sidecar $(BINARY) -executor $(EXECUTOR) -codex '$(CODEX)' $(ARGS)
	$(if $(ARGS),,$(MAKE) bench-index)

# The tree index beside a shadow git repository. FILES is the size of the checkout, from 30000.
bench-index:
	go test -run '^$$' -bench . -benchtime 5x -timeout 1h ./envs/local/tree $(if $(FILES),-files $(FILES))

# The linter's shared cache would report findings under the paths of another checkout.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
# Vet needs only the types of what it compiles, so that is not optimized.
lint:
	GOOS=darwin GOGC=400 go vet -gcflags='all=-N -l -dwarf=false' ./...
	GOGC=400 $$(scripts/conda-tool golangci-lint=2.12.2)/golangci-lint run

# The VS Code extension. Its package holds the binary, so it is for this platform only.
VSCODE := editors/vscode
VSIX := $(CURDIR)/dist/agent-sidecar.vsix
# The other Linux machines that it has an executor for, which ssh uploads.
VSIX_REMOTES = $(filter-out $(shell [ $$(go env GOOS) = linux ] && go env GOARCH),amd64 arm64)

.PHONY: vsix test-vscode bench-vscode lint-vscode

$(VSCODE)/node_modules: $(VSCODE)/package-lock.json
	cd $(VSCODE) && npm ci --no-audit --no-fund --loglevel=error
	touch $@

vsix: build $(VSCODE)/node_modules
	mkdir -p $(dir $(VSIX))
	cd $(VSCODE) && node build.mjs && cp $(BINARY) $(EXECUTOR) dist/
	for arch in $(VSIX_REMOTES); do \
		GOOS=linux GOARCH=$$arch $(GOBUILD) -o $(VSCODE)/dist/agent-sidecar-executor-linux-$$arch ./cmd/agent-sidecar-executor || exit; \
	done
	cd $(VSCODE) && npx vsce package --out $(VSIX) \
		--target $$(go env GOOS)-$$(go env GOARCH | sed s/amd64/x64/) \
		--no-dependencies --allow-missing-repository --skip-license --no-rewrite-relative-links

# ARGS go to Playwright, as in ARGS='-g terminal'.
test-vscode bench-vscode: VSIX_REMOTES =
test-vscode bench-vscode: vsix
	scripts/apt-need chromium-headless-shell fonts-dejavu-core bubblewrap
	bin=$$(scripts/conda-tool code-server=4.114) && cd $(VSCODE) && \
		CODE_SERVER_BIN=$$bin VSIX=$(VSIX) npx playwright test --config test --project=$(@:-vscode=) $(ARGS)

lint-vscode: $(VSCODE)/node_modules
	cd $(VSCODE) && npm run --silent lint

.PHONY: test-neovim bench-neovim lint-neovim

# ARGS is part of the names of the tests to run, as in ARGS=review.
test-neovim bench-neovim: build
	scripts/neovim $(@:-neovim=) '$(ARGS)'

lint-neovim:
	scripts/neovim lint
