# Not user-data: objects for Rancher's own cluster, which then creates an RKE2
# cluster in Harvester. First create the names that they refer to:
#
#   rkeboot harvester import lab
#   rkeboot harvester credential lab-credential --harvester lab
#   rkeboot harvester cloud-provider apps-cloud-provider --harvester lab --guest apps
#   kubectl apply -f rancher-cluster.yaml
apiVersion: rke-machine-config.cattle.io/v1
kind: HarvesterConfig
metadata:
  name: apps-machine
  namespace: fleet-default
# Machine configs have no spec, and hold numbers as strings.
vmNamespace: default
cpuCount: "4"
memorySize: "8"
sshUser: ubuntu
diskInfo: '{"disks": [{"imageName": "default/ubuntu-24.04", "size": 40, "bootOrder": 1}]}'
networkInfo: '{"interfaces": [{"networkName": "default/vlan10"}]}'
# Harvester learns a machine's address from the guest agent.
userData: |
  #cloud-config
  packages: [qemu-guest-agent]
  runcmd:
    - systemctl enable --now qemu-guest-agent
---
apiVersion: provisioning.cattle.io/v1
kind: Cluster
metadata:
  name: apps # the --guest: no other cluster may use the Secret
  namespace: fleet-default
spec:
  kubernetesVersion: v1.34.3+rke2r1
  cloudCredentialSecretName: cattle-global-data:lab-credential
  rkeConfig:
    chartValues:
      harvester-cloud-provider:
        cloudConfigPath: /var/lib/rancher/rke2/etc/config-files/cloud-provider-config
        global:
          cattle:
            clusterName: apps
    machineSelectorConfig:
      - config:
          cloud-provider-name: harvester
          cloud-provider-config: secret://fleet-default:apps-cloud-provider
    machinePools:
      - name: all
        quantity: 3
        etcdRole: true
        controlPlaneRole: true
        workerRole: true
        machineConfigRef:
          kind: HarvesterConfig
          name: apps-machine
