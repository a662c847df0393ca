{{- define "headrace.scrapes" }}
{{- with .Values.networkPolicy.metricsFrom }}
- from: {{ toJson . }}
  ports: [{port: 8470, protocol: TCP}]
{{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
{{- range $component := ternary (list "operator" "webhook") (list "operator") .Values.webhook.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "headrace.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "headrace.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- include "headrace.scrapes" $ | indent 4 }}
    {{- if eq $component "webhook" }}
    # The API server is not a pod, and its address differs from cluster to cluster.
    - ports: [{port: 9443, protocol: TCP}]
    {{- end }}
{{- end }}
{{- range .Values.networkPolicy.moduleNamespaces | default .Values.watchNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "headrace.name" $ }}-modules
  namespace: {{ quote . }}
  labels: {{- include "headrace.labels" (list $ "modules") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: headrace-module}
  policyTypes: [Ingress]
  ingress: {{- include "headrace.scrapes" $ | indent 4 }}
{{- end }}
{{- end }}
