apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Values.group }}
rules:
- {apiGroups: [{{ .Values.group }}], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Values.group }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Values.group }}}
subjects:
- {kind: ServiceAccount, name: widget-operator, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-operator
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: widget-operator}
  template:
    metadata:
      labels: {app: widget-operator}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: widget-operator
      containers:
      - name: widget-operator
        image: {{ .Values.image }}
        env:
        - {name: LEASE, value: {{ quote .Values.lease }}}
        readinessProbe:
          tcpSocket: {port: 443}
