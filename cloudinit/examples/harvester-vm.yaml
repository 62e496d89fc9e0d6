# An agent as a Harvester VM: kubectl apply -f harvester-vm.yaml
# The user-data is in a Secret, since inline it is limited to 2048 bytes and
# readable by whoever can see the VM.
apiVersion: v1
kind: Secret
metadata: {name: agent-1-user-data, namespace: default}
stringData:
  userdata: |
    #cloud-config
    write_files:
      - path: /etc/rkeboot/config.yaml
        permissions: "0600"
        content: |
          version: v1.34.3+rke2r1
          server: https://rke2.example.com:9345
          token: <agent-token>
    runcmd:
      - rkeboot
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agent-1-root
  namespace: default
  annotations:
    harvesterhci.io/imageId: default/<image-name> # an image with rkeboot in it
spec:
  storageClassName: <image-storage-class> # that image's status.storageClassName
  accessModes: [ReadWriteMany]
  volumeMode: Block
  resources:
    requests: {storage: 40Gi}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: agent-1, namespace: default}
spec:
  runStrategy: RerunOnFailure
  template:
    spec:
      hostname: agent-1
      domain:
        cpu: {cores: 4}
        resources:
          limits: {cpu: "4", memory: 8Gi}
        devices:
          disks:
            - {name: root, bootOrder: 1, disk: {bus: virtio}}
            - {name: cloud-init, disk: {bus: virtio}}
          interfaces:
            - {name: default, model: virtio, bridge: {}}
      networks:
        - name: default
          multus: {networkName: default/<vm-network>}
      volumes:
        - name: root
          persistentVolumeClaim: {claimName: agent-1-root}
        - name: cloud-init
          cloudInitNoCloud:
            secretRef: {name: agent-1-user-data}
