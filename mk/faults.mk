.PHONY: test-faults

# Every fault before every step of install, bake, reconfigure, upgrade and uninstall.
test-faults:
	RKEBOOT_TEST_FAULT_STRIDE=1 GOFLAGS='$(GOFLAGS) -v' $(MAKE) -e test-e2e RUN=TestFaultAtEveryStep
