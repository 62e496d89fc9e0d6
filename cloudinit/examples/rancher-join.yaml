#cloud-config
# A machine that joins a custom cluster through Rancher, which then installs RKE2.
# The three values are in the cluster's registration command.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      rancher:
        url: https://rancher.example.com
        token: <registration-token>
        ca-checksum: <sha256-of-ranchers-ca>
        roles: [worker]
runcmd:
  - rkeboot
