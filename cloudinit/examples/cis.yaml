#cloud-config
# A server with the CIS profile. rkeboot creates the etcd user and sets the
# sysctls that it demands. Give agents the profile key too.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+rke2r1
      token: <server-token>
      agent-token: <agent-token>
      profile: cis
      audit-policy-file: /etc/rancher/rke2/audit.yaml
      files:
        /etc/rancher/rke2/audit.yaml: |
          apiVersion: audit.k8s.io/v1
          kind: Policy
          rules:
            - level: Metadata
runcmd:
  - rkeboot
