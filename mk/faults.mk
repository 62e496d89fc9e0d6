FUZZTIME ?= 60s

.PHONY: test-faults fuzz

# Every fault before every step of install, bake, reconfigure, upgrade and uninstall.
test-faults:
	RKEBOOT_TEST_FAULT_STRIDE=1 $(MAKE) test-e2e RUN=TestFaultAtEveryStep E2E_FLAGS='-v -parallel=5 -timeout=3h'

# Go fuzzes one target at a time.
fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz\w*' internal | sed 's|/[^/]*:func||' | while read -r package target; do \
		go test -vet=off -run='^$$' -fuzz="^$$target$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=1s ./$$package || exit; \
	done
