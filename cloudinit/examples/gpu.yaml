#cloud-config
# A GPU agent, from an image with NVIDIA's driver and container toolkit.
# Pods ask for the runtime with runtimeClassName: nvidia.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      version: v1.34.3+rke2r1
      server: https://rke2.example.com:9345
      token: <agent-token>
      nvidia-runtime-path: true
      node-label: [example.com/gpu=true]
      node-taint: ["nvidia.com/gpu=present:NoSchedule"]
runcmd:
  - rkeboot
