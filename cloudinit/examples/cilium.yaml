#cloud-config
# A server with Cilium in place of kube-proxy.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+rke2r1
      token: <server-token>
      agent-token: <agent-token>
      cni: cilium
      disable-kube-proxy: true
      manifests:
        rke2-cilium-config.yaml: |
          apiVersion: helm.cattle.io/v1
          kind: HelmChartConfig
          metadata: {name: rke2-cilium, namespace: kube-system}
          spec:
            valuesContent: |
              kubeProxyReplacement: true
              # Without kube-proxy, Cilium needs a direct way to the API.
              # Every RKE2 node has one on this address.
              k8sServiceHost: 127.0.0.1
              k8sServicePort: 6443
runcmd:
  - rkeboot
