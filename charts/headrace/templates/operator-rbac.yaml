{{- define "headrace.operatorRules" }}
- apiGroups: [headrace.dev]
  resources: [replicationgraphs]
  verbs: [get, list, watch, patch]
- apiGroups: [headrace.dev]
  resources: [errorhandlers]
  verbs: [list, watch]
- apiGroups: [headrace.dev]
  resources: [replicationgraphs/status, errorhandlers/status]
  verbs: [patch]
# Some clusters ask for this before an owner reference may block a deletion.
- apiGroups: [headrace.dev]
  resources: [replicationgraphs/finalizers]
  verbs: [update]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, list, watch, create, update, delete]
# It has patch only to pass it on, to each module for its own state.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch, create, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
# Only to pass on, to each capture for its own namespace.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, watch]
{{- end }}
{{- define "headrace.leaseRules" }}
# The operator makes its own Lease, since Argo CD syncs none. RBAC cannot narrow create to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "headrace.name" $ }}-operator]
  verbs: [get, update]
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "headrace.metadata" (list $ "operator") | nindent 2 }}
{{- include "headrace.grant" (dict "root" $ "component" "operator" "namespaces" .Values.watchNamespaces "rules" (include "headrace.operatorRules" $)) }}
{{- include "headrace.grant" (dict "root" $ "component" "operator" "suffix" "-lease" "namespaces" (list .Release.Namespace) "rules" (include "headrace.leaseRules" $)) }}
