#cloud-config
# The first RKE2 server, which founds the cluster.
# Make each of the two tokens with: openssl rand -hex 32
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+rke2r1
      token: <server-token>
      agent-token: <agent-token>
      tls-san: [rke2.example.com] # the name through which nodes will join
runcmd:
  - rkeboot
