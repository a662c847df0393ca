{{- define "headrace.issueCertificateRules" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "headrace.name" $ }}-webhook]
  verbs: [get, update]
{{- end }}
{{- define "headrace.trustCertificateRules" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ include "headrace.name" $ }}-webhook]
  verbs: [get, update]
{{- end }}
{{- $self := list $ "webhook" }}
{{- $name := printf "%s-webhook" (include "headrace.name" $) }}
{{- if and .Values.webhook.enabled .Values.webhook.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "headrace.metadata" $self | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  # With the same key, the old and the renewed certificate of a self-signed issuer vouch for each other.
  commonName: headrace-webhook
  privateKey: {rotationPolicy: Never}
  issuerRef: {{ .Values.webhook.certManager.issuerRef | default (dict "name" $name "kind" "Issuer") | toJson }}
{{- if not .Values.webhook.certManager.issuerRef }}
  isCA: true
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "headrace.metadata" $self | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- else if .Values.webhook.enabled }}
# Empty: the operator fills it in, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata: {{- include "headrace.metadata" $self | nindent 2 }}
{{- include "headrace.grant" (dict "root" $ "component" "operator" "suffix" "-certificate" "namespaces" (list .Release.Namespace) "rules" (include "headrace.issueCertificateRules" $)) }}
{{- include "headrace.grant" (dict "root" $ "component" "operator" "suffix" "-ca-bundle" "namespaces" list "rules" (include "headrace.trustCertificateRules" $)) }}
{{- end }}
