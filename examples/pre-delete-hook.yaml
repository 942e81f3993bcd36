# A template for an operator's chart. It deletes the instances of the CRD while the operator still runs, so that a plain
# helm uninstall cannot hang on their finalizers. Replace the image, and widgets.example.com.
apiVersion: batch/v1
kind: Job
metadata:
  name: delete-widgets
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: delete-widgets
      containers:
        - name: unmoor
          image: unmoor
          args: [delete, crd/widgets.example.com, --instances-only, --yes, --no-backup, --ignore-not-found, --timeout=4m]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: delete-widgets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ .Release.Namespace }}-delete-widgets"}
rules:
  - {apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch, delete]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  # To see whether a claim would be deleted with its Widget. If one would, the hook fails and the uninstall stops.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "{{ .Release.Namespace }}-delete-widgets"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ .Release.Namespace }}-delete-widgets"}
subjects: [{kind: ServiceAccount, name: delete-widgets, namespace: "{{ .Release.Namespace }}"}]
