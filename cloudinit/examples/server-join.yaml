#cloud-config
# A further RKE2 server: the first server's file, plus the server key.
# Run three or five servers in all.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+rke2r1
      token: <server-token>
      agent-token: <agent-token>
      server: https://rke2.example.com:9345
      tls-san: [rke2.example.com]
runcmd:
  - rkeboot
