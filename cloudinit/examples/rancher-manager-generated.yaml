#cloud-config
# A server that runs Rancher Manager with a certificate from Rancher's own CA.
# Choose a Rancher version that supports this Kubernetes version.
# Its first password is in the Secret cattle-system/bootstrap-secret.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+rke2r1
      token: <server-token>
      agent-token: <agent-token>
      manifests:
        cert-manager.yaml: |
          apiVersion: helm.cattle.io/v1
          kind: HelmChart
          metadata: {name: cert-manager, namespace: kube-system}
          spec:
            repo: https://charts.jetstack.io
            chart: cert-manager
            version: <chart-version>
            targetNamespace: cert-manager
            createNamespace: true
            failurePolicy: abort # the default would uninstall a release that fails
            valuesContent: |
              crds:
                enabled: true
        rancher.yaml: |
          apiVersion: helm.cattle.io/v1
          kind: HelmChart
          metadata: {name: rancher, namespace: kube-system}
          spec:
            repo: https://releases.rancher.com/server-charts/stable
            chart: rancher
            version: <chart-version>
            targetNamespace: cattle-system
            createNamespace: true
            failurePolicy: abort # the default would uninstall a release that fails
            valuesContent: |
              hostname: rancher.example.com
              replicas: 1
              extraEnv:
                - {name: CATTLE_SERVER_URL, value: "https://rancher.example.com"}
              ingress:
                tls:
                  source: rancher
runcmd:
  - rkeboot
