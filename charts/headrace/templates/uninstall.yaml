{{- define "headrace.uninstallRules" }}
- apiGroups: [headrace.dev]
  resources: [replicationgraphs]
  verbs: [get, list, patch]
{{- end }}
{{- if .Values.uninstall.releaseGraphs }}
{{- $self := list $ "uninstall" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "headrace.metadata" $self | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
{{- include "headrace.grant" (dict "root" $ "component" "uninstall" "namespaces" .Values.watchNamespaces "annotations" $hook "rules" (include "headrace.uninstallRules" $)) }}
---
# Runs once the operator is gone, which would otherwise put the finalizers back.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "headrace.metadata" $self | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  activeDeadlineSeconds: 90
  backoffLimit: 2
  template:
    metadata:
      labels: {{- merge (include "headrace.labels" $self | fromYaml) .Values.operator.podLabels | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "headrace.pod" (list $ "uninstall" .Values.operator) | nindent 6 }}
          args:
            - operator
            - release
            {{- include "headrace.namespaceArgs" $ | indent 12 }}
{{- end }}
