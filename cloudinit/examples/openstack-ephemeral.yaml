#cloud-config
# An agent whose flavor has a small root disk and an ephemeral one.
# cloud-init formats that disk, erasing it, and mounts it as the data directory.
fs_setup:
  - {device: ephemeral0, filesystem: ext4, label: ephemeral0, overwrite: true}
mounts:
  - [ephemeral0, /var/lib/rancher/rke2, ext4, "defaults,nofail", "0", "2"]
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      version: v1.34.3+rke2r1
      server: https://rke2.example.com:9345
      token: <agent-token>
runcmd:
  - rkeboot
