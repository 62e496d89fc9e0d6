VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# One setting for every step, so that all share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false
export PATH := $(PATH):/var/cache/rkeboot-testbed/tools/bin

# Containers need root; compiling does not, and keeps to the user's own cache.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo --preserve-env) env "PATH=$(PATH):/usr/sbin:/sbin"
PREBUILT = RKEBOOT_TEST_BINARY=$(CURDIR)/bin/rkeboot RKEBOOT_TEST_STANDIN=$(CURDIR)/bin/standin

.PHONY: build bin/rkeboot bin/standin test test-unit test-e2e cross vet lint demo

build: bin/rkeboot

bin/rkeboot:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o $@ ./cmd/rkeboot

bin/standin:
	go build -ldflags '-s -w' -o $@ ./test/standin

test: test-unit test-e2e

test-unit:
	go test -vet=off ./...

# RUN selects tests by name. They mostly wait, so more run at once than there are cores.
E2E_FLAGS = -parallel=4 -timeout=30m
test-e2e: bin/rkeboot bin/standin
	scripts/setup.sh containers registry kubernetes
	@echo go test -tags e2e ./test/e2e
	@go test -vet=off -tags e2e -count=1 $(E2E_FLAGS) -run='$(RUN)' -exec='$(AS_ROOT) $(PREBUILT)' ./test/e2e

# Only that these compile and link matters here, which takes far less time unoptimised.
cross:
	for platform in linux/arm64 darwin/arm64; do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -gcflags='all=-N -l -dwarf=false' -o /dev/null ./cmd/rkeboot || exit; \
	done
	GOOS=linux GOARCH=amd64 go build -ldflags='-s -w' -o /dev/null ./cmd/rkeboot

vet:
	go vet ./...
	go vet -tags e2e,vm,openstack,bench ./...

lint:
	scripts/setup.sh linter
	golangci-lint run ./...

demo: bin/rkeboot bin/standin
	scripts/setup.sh containers
	go build -o bin/demo ./test/demo
	@$(AS_ROOT) $(PREBUILT) bin/demo

-include mk/*.mk
