{{- $self := list $ "operator" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "headrace.metadata" $self | nindent 2 }}
spec:
  # Replication and admission both go on while it restarts.
  replicas: 1
  # Recreate would wait for ever for a pod on a lost node. The Lease keeps two from working at once, and with no surge
  # a release that knows no Lease is told to stop before its successor starts.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{- include "headrace.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "headrace.labels" $self | fromYaml) .Values.operator.podLabels | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "headrace.pod" (list $ "operator" .Values.operator) | nindent 6 }}
          args:
            - operator
            - --address=
            - --metrics-port=8470
            - --lease={{ .Release.Namespace }}/{{ include "headrace.name" $ }}-operator
            - --image={{ include "headrace.image" $ }}
            - --pull-policy={{ .Values.image.pullPolicy }}
            - {{ printf "--pod-defaults=%s" (toJson .Values.modules.pods) | toJson }}
            - --fs-group={{ int64 .Values.modules.fsGroup }}
            - --cleanup-seconds={{ int64 .Values.modules.cleanupSeconds }}
            {{- range .Values.image.pullSecrets }}
            - --pull-secret={{ . }}
            {{- end }}
            {{- if and .Values.webhook.enabled (not .Values.webhook.certManager.enabled) }}
            - --issue-certificate={{ .Release.Namespace }}/{{ include "headrace.name" $ }}-webhook
            {{- end }}
            {{- include "headrace.namespaceArgs" $ | indent 12 }}
          env:
            - name: HEADRACE_INSTANCE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.name}
          ports:
            - {name: metrics, containerPort: 8470}
          {{- include "headrace.probes" $ | nindent 10 }}
