# Tests in real VMs. They take some minutes, so they are no part of `make test`.

vm_packages := packer qemu-system-x86 qemu-utils syslinux syslinux-common mmdebstrap fdisk dosfstools mtools e2fsprogs xorriso openssh-client
base_image = /var/cache/rkeboot-vm/debian-$(shell sha256sum <test/vm/base-image.sh | cut -c1-12).qcow2

.PHONY: test-vm

test-vm: bin/rkeboot bin/standin
	@dpkg --status $(vm_packages) >/dev/null 2>&1 || $(AS_ROOT) sh -c 'set -x; apt-get update; apt-get install --yes --no-install-recommends $(vm_packages)'
	@test -e $(base_image) || { $(AS_ROOT) mkdir -p $(dir $(base_image)) && $(AS_ROOT) test/vm/base-image.sh $(base_image); }
	$(PREBUILT) RKEBOOT_TEST_BASE_IMAGE=$(base_image) PATH="$$PATH:/usr/sbin" go test -vet=off -tags vm -count=1 -timeout=60m -v ./test/vm
