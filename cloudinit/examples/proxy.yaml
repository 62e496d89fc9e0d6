#cloud-config
# An agent behind a proxy, which serves rkeboot's downloads and image pulls.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      version: v1.34.3+rke2r1
      server: https://rke2.example.com:9345
      token: <agent-token>
      proxy:
        http: http://proxy.example.com:3128
        https: http://proxy.example.com:3128
        no-proxy: [10.0.0.0/16, .example.com] # the nodes' network; the cluster's ranges are added
runcmd:
  - rkeboot
