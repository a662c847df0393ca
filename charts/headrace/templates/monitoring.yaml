{{- $labels := merge (include "headrace.labels" (list $ "monitoring") | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "headrace.name" $ }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    {{- if .Values.watchNamespaces }}
    matchNames: {{ append .Values.watchNamespaces .Release.Namespace | uniq | toJson }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [headrace, headrace-module]}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .Values.monitoring.podMonitor.interval }}}
{{- end }}
{{- if .Values.monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "headrace.name" $ }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  {{- $rules := .Files.Get "files/alerts.yaml" }}
  {{- range $name, $limit := omit .Values.monitoring.alerts "enabled" }}
  {{- $rules = replace (printf "<%s>" $name) (int64 $limit | toString) $rules }}
  {{- end }}
  {{- $rules | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "headrace.name" $ }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge $labels .Values.monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  headrace.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
