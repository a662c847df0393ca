{{- if .Values.userRoles.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headrace-viewer
  labels:
    {{- include "headrace.labels" (list $ "viewer") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [headrace.dev]
    resources: [replicationgraphs, errorhandlers]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch]
---
# Bind it with a RoleBinding. It is not aggregated, since editing handlers needs this role by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headrace-appadmin
  labels: {{- include "headrace.labels" (list $ "appadmin") | nindent 4 }}
rules:
  - apiGroups: [headrace.dev]
    resources: [errorhandlers]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # Suspend and resume are edits of the graph.
  - apiGroups: [headrace.dev]
    resources: [replicationgraphs]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [""]
    resources: [pods, pods/log, events]
    verbs: [get, list, watch]
  # The way to a module's commands, and so to rows.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
{{- end }}
