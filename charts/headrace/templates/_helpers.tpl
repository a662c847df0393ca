{{- define "headrace.name" -}}
{{ ternary .Release.Name (printf "%s-headrace" .Release.Name) (contains "headrace" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "headrace.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Each of the rest takes (list $ component). */}}

{{- define "headrace.selector" -}}
app.kubernetes.io/name: headrace
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "headrace.labels" -}}
{{ include "headrace.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "headrace.metadata" -}}
name: {{ include "headrace.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "headrace.labels" . | nindent 2 }}
{{- end }}

{{/* A pod's spec, up to its container's arguments. Takes (list $ component settings). */}}
{{- define "headrace.pod" -}}
{{- $root := index . 0 -}}
serviceAccountName: {{ include "headrace.name" $root }}-{{ index . 1 }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick (index . 2) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
volumes:
  - name: tmp
    emptyDir: {medium: Memory, sizeLimit: 16Mi}
containers:
  - name: {{ index . 1 }}
    image: {{ include "headrace.image" $root | quote }}
    imagePullPolicy: {{ $root.Values.image.pullPolicy }}
    resources: {{ toJson (index . 2).resources }}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
{{- end }}

{{- define "headrace.probes" -}}
startupProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 300
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{- define "headrace.namespaceArgs" -}}
{{- range .Values.watchNamespaces }}
- --namespace={{ . }}
{{- end }}
{{- end }}

{{/*
Grants rules to a component's ServiceAccount in each of the namespaces, or in the whole cluster if there are none.
Takes a dict of root, component, namespaces and rules, and optionally suffix and annotations.
*/}}
{{- define "headrace.grant" -}}
{{- $account := printf "%s-%s" (include "headrace.name" .root) .component }}
{{- range $namespace := .namespaces | default (list "") }}
{{- $kind := ternary "Role" "ClusterRole" (ne $namespace "") }}
{{- $metadata := dict "name" (print $account ($.suffix | default "")) }}
{{- $_ := set $metadata "labels" (include "headrace.labels" (list $.root $.component) | fromYaml) }}
{{- with $namespace }}{{ $_ = set $metadata "namespace" . }}{{ end }}
{{- with $.annotations }}{{ $_ = set $metadata "annotations" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- $.rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
