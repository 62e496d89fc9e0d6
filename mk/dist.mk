# Installing and releasing. The same commit and Go release give the same bytes.

PREFIX ?= /usr/local
DIST ?= dist
ARCHES ?= amd64 arm64
FORMATS ?= deb rpm
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),1)

# v1.2.0-rc1 must sort before v1.2.0, and v1.2.0-3-gabc after it. With no tag it is 0+abc.
package_version = $(shell echo '$(VERSION)' | sed -E 's/-([0-9]+-g|dirty)/+\1/g; s/^([^v])/0+\1/; s/^v//; s/^([0-9.]+)-/\1~/; y/-/./')
share := bin/share
# Only the copying needs root, and only where the user may not write.
target = $(DESTDIR)$(PREFIX)
copy = $(shell mkdir -p "$(target)/bin" 2>/dev/null && test -w "$(target)/bin" || echo sudo) install -D

.PHONY: install dist

install: $(share)/rkeboot.1.gz
	$(copy) -m 0755 bin/rkeboot "$(target)/bin/rkeboot"
	$(copy) -m 0644 $(share)/rkeboot.1.gz "$(target)/share/man/man1/rkeboot.1.gz"
	$(copy) -m 0644 $(share)/rkeboot.bash "$(target)/share/bash-completion/completions/rkeboot"
	$(copy) -m 0644 $(share)/rkeboot.zsh "$(target)/share/zsh/site-functions/_rkeboot"
	$(copy) -m 0644 $(share)/rkeboot.fish "$(target)/share/fish/vendor_completions.d/rkeboot.fish"

$(share)/rkeboot.1.gz: bin/rkeboot packaging/man/main.go
	mkdir -p $(share)
	for shell in bash zsh fish; do bin/rkeboot completion $$shell >$(share)/rkeboot.$$shell || exit; done
	go run ./packaging/man bin/rkeboot >$(share)/rkeboot.1
	gzip -9nf $(share)/rkeboot.1

# By its version, so that its dependencies stay out of go.mod.
bin/nfpm:
	GOBIN="$(CURDIR)/bin" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2

test-e2e: bin/nfpm

dist: $(share)/rkeboot.1.gz bin/nfpm
	mkdir -p "$(DIST)"
	rm -f "$(DIST)"/rkeboot*
	set -e; for arch in $(ARCHES); do \
		program="$(DIST)/rkeboot-linux-$$arch"; \
		GOOS=linux GOARCH=$$arch go build -ldflags '-s -w -X main.version=$(VERSION)' -o "$$program" ./cmd/rkeboot; \
		for format in $(FORMATS); do \
			ARCH=$$arch PROGRAM=$$program SHARE=$(share) PACKAGE_VERSION=$(package_version) SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) \
				bin/nfpm package --config packaging/nfpm.yaml --packager $$format --target "$(DIST)"; \
		done; \
	done
	cp $(share)/rkeboot.1.gz "$(DIST)"
	cd "$(DIST)" && LC_ALL=C ls -d rkeboot* | xargs sha256sum >SHA256SUMS
