# `openstack check` against the real APIs of Debian's OpenStack packages, which
# take 1.4 GB and a few minutes to install, once.
OPENSTACK_ROOTFS ?= /var/cache/rkeboot-testbed/openstack

.PHONY: test-openstack record-openstack

test-openstack: bin/rkeboot | $(OPENSTACK_ROOTFS)
	go test -vet=off -tags openstack -count=1 -run=TestCloud -exec='$(AS_ROOT) $(PREBUILT)' ./test/openstack \
		-rootfs $(OPENSTACK_ROOTFS) $(OPENSTACK_FLAGS)

# The same, keeping the replies for the quick tests.
record-openstack: OPENSTACK_FLAGS = -record
record-openstack: test-openstack

$(OPENSTACK_ROOTFS):
	scripts/setup.sh containers
	$(AS_ROOT) rm -rf --one-file-system $@.partial
	$(AS_ROOT) mkdir -p $(@D)
	$(AS_ROOT) unshare --mount mmdebstrap --variant=minbase --dpkgopt=force-unsafe-io \
		--include=iproute2,keystone,neutron-server,nova-api,glance-api,cinder-api bookworm $@.partial
	$(AS_ROOT) mv $@.partial $@
