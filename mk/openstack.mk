# `openstack check` against the real APIs of Debian's OpenStack packages, which
# take 1.4 GB and a few minutes to install, once. Needs root and mmdebstrap.
OPENSTACK_ROOTFS ?= /var/cache/rkeboot-testbed/openstack

.PHONY: test-openstack record-openstack

test-openstack: | $(OPENSTACK_ROOTFS) ## Run `openstack check` against real Keystone, Neutron, Nova, Glance and Cinder
	go test -count=1 -tags openstack ./test/openstack -run TestCloud -rootfs $(OPENSTACK_ROOTFS) $(OPENSTACK_FLAGS)

record-openstack: OPENSTACK_FLAGS = -record
record-openstack: test-openstack ## The same, and keep the replies for the quick tests

$(OPENSTACK_ROOTFS):
	rm -rf --one-file-system $@.partial
	mkdir -p $(@D)
	unshare --mount mmdebstrap --variant=minbase --dpkgopt=force-unsafe-io \
		--include=iproute2,keystone,neutron-server,nova-api,glance-api,cinder-api bookworm $@.partial
	mv $@.partial $@
