#cloud-config
# The first K3s server. The version selects the distribution.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+k3s1
      token: <server-token>
      agent-token: <agent-token>
      tls-san: [k3s.example.com]
      cluster-init: true # etcd in place of SQLite, so that more servers can join
runcmd:
  - rkeboot
