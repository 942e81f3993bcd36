# A backup by unmoor. It holds objects, Secrets among them, and not the contents of volumes.
# Restore it with: kubectl apply --server-side --force-conflicts -f FILE
# If it holds a CRD and its instances, run that twice.
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    kubernetes.io/metadata.name: format-1
  name: format-1
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
data:
  key: value
kind: ConfigMap
metadata:
  annotations:
    meta.helm.sh/release-name: web
    meta.helm.sh/release-namespace: format-1
  labels:
    app.kubernetes.io/managed-by: Helm
  name: settings
  namespace: format-1
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    helm.sh/hook: post-install
  labels:
    app: migrate
    batch.kubernetes.io/job-name: migrate
    job-name: migrate
  name: migrate
  namespace: format-1
spec:
  backoffLimit: 0
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: TerminatingOrFailed
  suspend: false
  template:
    metadata:
      labels:
        app: migrate
        batch.kubernetes.io/job-name: migrate
        job-name: migrate
    spec:
      containers:
      - image: example.test/migrate-hook
        imagePullPolicy: Always
        name: main
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: v1
kind: PersistentVolume
metadata:
  annotations:
    pv.kubernetes.io/provisioned-by: volumes.test.unmoor.dev
  finalizers:
  - kubernetes.io/pv-protection
  name: pvc-42f6ea06-7544-4dd5-b1e3-f40da21f8ab0
spec:
  accessModes:
  - ReadWriteOnce
  capacity:
    storage: 1Gi
  claimRef:
    apiVersion: v1
    kind: PersistentVolumeClaim
    name: data-db-0
    namespace: format-1
  csi:
    driver: volumes.test.unmoor.dev
    volumeHandle: vol-42f6ea06-7544-4dd5-b1e3-f40da21f8ab0
  persistentVolumeReclaimPolicy: Delete
  storageClassName: standard
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    pv.kubernetes.io/bound-by-controller: "yes"
    volume.beta.kubernetes.io/storage-provisioner: volumes.test.unmoor.dev
    volume.kubernetes.io/storage-provisioner: volumes.test.unmoor.dev
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    app: db
  name: data-db-0
  namespace: format-1
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
  storageClassName: standard
  volumeMode: Filesystem
  volumeName: pvc-42f6ea06-7544-4dd5-b1e3-f40da21f8ab0
---
apiVersion: v1
data:
  release: SDRzSUFBQUFBQUFDLzZSV1hYUGlPaEw5S3k3dEt5U3lIWkxCVmZzUXlHQWd3Q3drOGRkTmFrcVNoZTJKTEhrdFlVSlMvUGN0aVkrUVNXN2QzYjBVRDZJbDlUbmRwOVgwRytDb3BNQURhNHBCQ3hSOEtZRDNCcFpGTGRYUGxGWk1iR2dLUE9CQTU3SnRPMjNYdnJkdHorMTYwRDI3K3RhOWdHN0g3U1NnQlJqNkh5K2tWSks2cUZRaE9QREFpRXVGR0xPSUtDdEdGUVV0SUJWU0t3azhjUFM2YlFHU28xcHBoaVZWS0VVSzZmVStCRlJWb0FVYVdzdWRUL3NNbmtIUUFxZ3FncU94Y2JRYkpzZ3o4UGlLc1JaUXRLd1lVbFFDNzQranI2UHhIREYydGtFbDA1UU5IcGpjUWRVdkIyc1VKSXp3V1lXZGk4dVJQMWlUNGJSSmYzMi9SUTViSlRjaWUzQVhlZW9IWlJxKzNDZlIvQmFIQVl4RGJmdCtPUnFxVlJ6YTdFZlJlNDQ1dkNWdWo4V3Y0bmJVNzYyVGFQeUtvaGxNd2c0TXlxNU1RNXZOblpjY2hmWmRFaTBZNW9zS081MDVkbDZxMkgzV3ZsemtCNnVGSDBpOXI3RVA2K1ZjWktQaGpHRS8rSlg2M2MyUG9uZUZ3d0dNblh3YWgyT0doMU45UHlmRDY4dVJ2eWlXRWRRY1lCTGFhK3dQWUhJdk11cllMUFVIejNHMHlNMTlmMUFrNGN1clhzZFJiNzJMd2U1TytyMVg0Z2Uvak4zcHJsSi9VT0V5MkpCWGtZWHVNVjRWaDJ3MTZmY3FIQTY0OXA5RWVZNmpua3p1T2pDSlpuRGlMSXBsWUhkMzNKTUdEd09WUE14a0hESVYrSUVpL292T3E4YkhuN2lWQTJWOCtnTVlSMUNPaHJOMUV1NWlqSjBaSSs1c2hwMEZNNXpzTVl2RFJVUktCcE9IN2lwMmduVFM3MjJTYU5hazBmaFhFcGw3bXlRYTJKcVh2a1BkR2NUdU9FK2NoOHZSeldDSUlydTdqT3kwWDBBMW1WYzU4VmxvOUF1N3F4OUZ6NW5PcXhxRm5lY2ZSZThHTzUwU2hla3NqcTQvMUVLL3VNNE92SWtUd05SbnE4U2QzcG9ZN2sxTjFFbWtkVTV5UEF6WWY0RjFuMFJqQjRVejFpOVA4cE9KYk9SM2NodytYSTZHS1l1emFxZFg5cmxHOXJxNlNUanVhbjdFNzI1U1hTc0RkV1hXTnlLYjNjeGZsd0c4L2ZvOWpQUFVuNG1KRzcvMFMxWGhjbjQ1K2w0MWNWYXBKRnJrSjdFZDZ3S0Y2U2FPRmt6anhXRm5oYzM3WVEzbVU1T2pVYjhua3ZCRlRmaE1USnk4d1k2OEhBMTdEWEhuQ29XZDE5UWZTSHg5RXBNL3ptTkhOVW1aVEZGb1Y1cno5RnJIdW1DNjNqU1dPZGUvem43WFE5dEcva3NlbDRFMHVqdUROYmtSR1E0WkorVUFKdWFkN003OXpuVTBsTmxvdU4vZjE5L1I1M0RNaUx2SUNWKzh2OS92SFphV3dlWWRkOVpndnNoUjJHR0VuOXp0dzR3NmUvMThPMGZoaFJ6NVRNVmhxdlBIcUQvUWI0Tk4rSUlSZDk0Y3VkN1pBanZkZWprWC93UXRVSXBVRmFiSmZkV2pMeSsrUVJ0QzJFbkE5cWtGR3NSV3VqUHVXcVVrT1MzUngxL3Y3aUNFZHR0ODd5SDB6RmMzK21YQjNqMzhGYmpkZGJ1MmsrZ2VYU0plTEtsVXdBUHRkdnVSLzhPNkU2dWFVTTlDVlhYK3VVRS84dmRHNzFtTi9jaWZDNTU2Vmwvd1paRk5VZlhJRDM4YTNpTzNMTjNwUFV0U3BRcWV5VWQrM0hpbUc4OHlnVC95djRWOFIrdW1JUFJMM0RYRmoxeFdsQmlicEl3U0pXclBla05WWlhhMzJsNkpXa25QK3VOTkx6enI0c0xkUHYxZnBGQlZ5Zk1UWmdvcHVseXhPNnBPMkZsdk8yNnBCajl5cTdRUHFTaFhnV0Nya3ZZWktzb0YxWVpDOEg4SlZwQ05aNzJ0YzhwdnFQN3ZUajFydDlqK0ZscUpGTWtuQ0ZNbUQ0R21lR3RPSGZqclUrOTAyS2V6TGN2d3N0Nkk0QW9Wbk5ZbVBUdmVKU3A0eXlwS2xGSFBvaTlJanhKbmlrcDFudUx0MHc2b2VZL2gvcEF6N2VGekVwQkM3M0NJRUNybFZLVG05SUtpTkt3TFJYOXdRcDlhVmsybDBVSlRyZW0vVjFScTFkNmtFclhoWXZ2RmRydlYwb0VXeUlWNC9qQnJsRVZXSXpQeWFIR0FCOFpDejJJVlV2bHVxam4vY2hvNWVSK25TbU9kNUJPcHh3Si9XWUI3VkcxQW5BdUZ0SnJTSExDc25MTHlUT2JubXF0blZVS3FkckdiMEU0S0F5UHlMSmJMU1ZFV3lyUGdCeGwzYmo3QTZzOUhRZmNVdG9mZFV4N1dtMlh0TjQ2QStsTlRxVkN0RG1VM293MnREM3NuTlhFd3RhMi9ySTA5aTdhT2RXc1VvZzNsU2tzRVRpTUhUL3NwdDE1eFBYVWFIalQ5aWRTZmRMTnU1K0liZEx0WDMzUVhQQXkyZjNxK2N3YnRxeXZYdnJoeTlQa3FSMUlYeDkyS0VFclQzZlNibW1mMXM5TEJGMlpnQlpndVJiMGozeVkxTmRrRFQ2WjFIMlpldTJVcVRWYUlhSTlMVVpkSXRXMHpHVmRzODdPa0toZTY3cVJFWVB1ZkFBQUEvLysxOXZpQkVnd0FBQT09
kind: Secret
metadata:
  labels:
    modifiedAt: "1798717145"
    name: web
    owner: helm
    status: deployed
    version: "1"
  name: sh.helm.release.v1.web.v1
  namespace: format-1
type: helm.sh/release.v1
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    meta.helm.sh/release-name: web
    meta.helm.sh/release-namespace: format-1
  labels:
    app.kubernetes.io/managed-by: Helm
  name: web
  namespace: format-1
spec:
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - port: 443
    protocol: TCP
    targetPort: 443
  selector:
    app: web
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    meta.helm.sh/release-name: web
    meta.helm.sh/release-namespace: format-1
  labels:
    app.kubernetes.io/managed-by: Helm
  name: db
  namespace: format-1
spec:
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
    whenScaled: Retain
  podManagementPolicy: OrderedReady
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: db
  serviceName: ""
  template:
    metadata:
      labels:
        app: db
    spec:
      containers:
      - image: example.test/db
        imagePullPolicy: Always
        name: main
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
  updateStrategy:
    rollingUpdate:
      partition: 0
    type: RollingUpdate
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 1Gi
      volumeMode: Filesystem
    status:
      phase: Pending
