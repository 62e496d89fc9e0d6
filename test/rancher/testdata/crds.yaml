# Not Rancher's own definitions: only the fields that rkeboot and its example
# use, with the names and types that Rancher gives them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.provisioning.cattle.io}
spec:
  group: provisioning.cattle.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                kubernetesVersion: {type: string}
                cloudCredentialSecretName: {type: string}
                rkeConfig:
                  type: object
                  properties:
                    chartValues: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    machineSelectorConfig:
                      type: array
                      items:
                        type: object
                        properties:
                          config: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    machinePools:
                      type: array
                      items:
                        type: object
                        required: [name, machineConfigRef]
                        properties:
                          name: {type: string}
                          quantity: {type: integer}
                          etcdRole: {type: boolean}
                          controlPlaneRole: {type: boolean}
                          workerRole: {type: boolean}
                          machineConfigRef:
                            type: object
                            properties:
                              kind: {type: string}
                              name: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: harvesterconfigs.rke-machine-config.cattle.io}
spec:
  group: rke-machine-config.cattle.io
  scope: Namespaced
  names: {kind: HarvesterConfig, plural: harvesterconfigs}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            vmNamespace: {type: string}
            cpuCount: {type: string}
            memorySize: {type: string}
            sshUser: {type: string}
            diskInfo: {type: string}
            networkInfo: {type: string}
            userData: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: settings.harvesterhci.io}
spec:
  group: harvesterhci.io
  scope: Cluster
  names: {kind: Setting, plural: settings}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            default: {type: string}
            value: {type: string}
