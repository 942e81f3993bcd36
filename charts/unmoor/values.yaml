image:
  # Where you pushed unmoor's image.
  repository: unmoor
  # Defaults to the chart's appVersion. A digest, if given, wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica works, and the others stand by.
replicaCount: 1
# How long the other replicas wait for a leader that has died.
leaseSeconds: 15
# From 16 to 110. The drain gets this less 15 seconds, and the sweep waits for this plus 10.
terminationGracePeriodSeconds: 45

# No release is repaired whose record or objects were written more recently.
olderThan: 1m
# A deleted owner is let go after this long, whatever became of its release.
fenceTimeout: 30m

# For a HelmRelease with no spec.serviceAccountName. Set the one that matches Flux; with neither, unmoor only repairs
# records in the HelmRelease's own namespace.
# The account that Flux's --default-service-account names.
defaultServiceAccount: ""
# Flux has no such flag, and so acts as admin.
unrestricted: false

rbac:
  # Lets the controller and the sweep list objects of every kind. Without it a repair waits until Helm's timeouts must
  # have run out, and only an uninstall Job can confirm that a release is gone.
  listObjects: true

# The Jobs that finish an uninstall which the manager skipped. They act as the owner's account.
uninstaller:
  # Binds them to cluster-admin too, for owners that have no account: k3s's HelmCharts, and HelmReleases under unrestricted.
  enabled: false
  maxJobs: 5
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

metrics:
  enabled: true
  # Both need the Prometheus operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 1m
    labels: {}
  rules:
    enabled: false
    labels: {}

# For the controller and the sweep.
resources:
  requests: {cpu: 20m, memory: 160Mi}
  limits: {memory: 512Mi}

# For every Pod of the chart.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# null lets a platform that assigns user ids, such as OpenShift, choose one.
runAsUser: 65532
