#cloud-config
# A server in a Harvester VM, with Harvester's load balancers and volumes.
# Name the node as its VM is named. Agents need the same cloud-provider-name and files.
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      version: v1.34.3+rke2r1
      token: <server-token>
      agent-token: <agent-token>
      cloud-provider-name: harvester
      files:
        # The kubeconfig of a Harvester service account in the VM's namespace,
        # where the cloud provider and the CSI driver each look for it.
        /etc/kubernetes/cloud-config: &harvester |
          <harvester-kubeconfig>
        /var/lib/rancher/rke2/etc/config-files/cloud-provider-config: *harvester
      manifests:
        harvester-cloud-provider-config.yaml: |
          apiVersion: helm.cattle.io/v1
          kind: HelmChartConfig
          metadata: {name: harvester-cloud-provider, namespace: kube-system}
          spec:
            valuesContent: |
              global:
                cattle:
                  clusterName: guest-1
runcmd:
  - rkeboot
