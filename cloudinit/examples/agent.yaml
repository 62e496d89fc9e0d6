#cloud-config
# An RKE2 agent. Its token is the servers' agent-token, never their own token,
# which would open the cluster's CA keys to whoever reads this user-data.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      version: v1.34.3+rke2r1
      server: https://rke2.example.com:9345
      token: <agent-token>
      node-label: [tier=general]
runcmd:
  - rkeboot
