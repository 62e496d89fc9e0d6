#cloud-config
# A server that runs Rancher Manager with your own certificate, from a private CA.
# For a public CA, drop tls-ca and privateCA, and set agentTLSMode: system-store.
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
        rancher-tls.yaml: |
          apiVersion: v1
          kind: Namespace
          metadata: {name: cattle-system}
          ---
          apiVersion: v1
          kind: Secret
          metadata: {name: tls-rancher-ingress, namespace: cattle-system}
          type: kubernetes.io/tls
          stringData:
            tls.crt: |
              <certificate-and-intermediates>
            tls.key: |
              <private-key>
          ---
          apiVersion: v1
          kind: Secret
          metadata: {name: tls-ca, namespace: cattle-system}
          stringData:
            cacerts.pem: |
              <ca-certificate>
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
                  source: secret
              privateCA: true
runcmd:
  - rkeboot
