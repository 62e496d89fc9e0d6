#cloud-config
# A K3s agent. K3s joins on port 6443, where RKE2 joins on 9345.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      version: v1.34.3+k3s1
      server: https://k3s.example.com:6443
      token: <agent-token>
runcmd:
  - rkeboot
