{{- define "headrace.webhookRules" }}
- apiGroups: [headrace.dev]
  resources: [replicationgraphs, errorhandlers]
  verbs: [get, list]
{{- end }}
{{- define "headrace.readCertificateRules" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "headrace.name" $ }}-webhook]
  verbs: [get]
{{- end }}
{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "headrace.metadata" (list $ "webhook") | nindent 2 }}
{{- include "headrace.grant" (dict "root" $ "component" "webhook" "namespaces" .Values.watchNamespaces "rules" (include "headrace.webhookRules" $)) }}
{{- include "headrace.grant" (dict "root" $ "component" "webhook" "suffix" "-certificate" "namespaces" (list .Release.Namespace) "rules" (include "headrace.readCertificateRules" $)) }}
{{- end }}
