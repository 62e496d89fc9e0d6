#cloud-config
# An agent with no way out: the release comes from an internal web server,
# and every image from Harbor. `rkeboot mirror` fills the Harbor project.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      version: v1.34.3+rke2r1
      server: https://rke2.example.com:9345
      token: <agent-token>
      artifact:
        source: https://files.example.com/rke2 # holds VERSION/ASSET
        sha256: <sha256-of-sha256sum-amd64.txt>
        ca-file: /etc/rancher/rke2/internal-ca.pem
        images: none # pulled from Harbor instead
      disable-default-registry-endpoint: true # never fall back to the internet
      registries:
        mirrors:
          docker.io:
            endpoint: [https://harbor.example.com]
            rewrite: {"^(.*)$": "rke2/$1"} # into the project rke2
        configs:
          harbor.example.com: # the endpoint's host, not docker.io
            auth:
              username: robot$rke2+pull
              password: <robot-secret>
            tls:
              ca_file: /etc/rancher/rke2/internal-ca.pem
      files:
        /etc/rancher/rke2/internal-ca.pem: |
          <ca-certificate>
runcmd:
  - rkeboot
