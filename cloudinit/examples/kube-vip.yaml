#cloud-config
# The first of several servers that share the address 10.0.0.10. Other nodes
# join https://10.0.0.10:9345. On OpenStack, add it to each server port's
# allowed address pairs.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+rke2r1
      token: <server-token>
      agent-token: <agent-token>
      tls-san: [10.0.0.10]
      manifests:
        kube-vip.yaml: |
          apiVersion: helm.cattle.io/v1
          kind: HelmChart
          metadata: {name: kube-vip, namespace: kube-system}
          spec:
            repo: https://kube-vip.github.io/helm-charts
            chart: kube-vip
            version: <chart-version>
            valuesContent: |
              config:
                address: 10.0.0.10
              env:
                cp_enable: "true"
                vip_leaderelection: "true"
                svc_enable: "false"
                lb_enable: "false"
              nodeSelector:
                node-role.kubernetes.io/control-plane: "true"
runcmd:
  - rkeboot
