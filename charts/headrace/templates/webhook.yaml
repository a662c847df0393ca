{{- if .Values.webhook.enabled }}
{{- $self := list $ "webhook" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "headrace.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  minReadySeconds: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "headrace.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "headrace.labels" $self | fromYaml) .Values.webhook.podLabels | toYaml | nindent 8 }}
      {{- with .Values.webhook.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "headrace.selector" $self | nindent 14 }}
      {{- include "headrace.pod" (list $ "webhook" .Values.webhook) | nindent 6 }}
          args:
            - operator
            - webhook
            - {{ .Release.Namespace }}/{{ include "headrace.name" $ }}-webhook
            - --address=
            - --metrics-port=8470
            {{- include "headrace.namespaceArgs" $ | indent 12 }}
          ports:
            - {name: https, containerPort: 9443}
            - {name: metrics, containerPort: 8470}
          {{- include "headrace.probes" $ | nindent 10 }}
          # It goes on answering until the Service has stopped sending reviews its way.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata: {{- include "headrace.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "headrace.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "headrace.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "headrace.selector" $self | nindent 6 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "headrace.name" $ }}-webhook
  labels: {{- include "headrace.labels" $self | nindent 4 }}
  {{- if .Values.webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "headrace.name" $ }}-webhook
  {{- end }}
webhooks:
  - name: validate.headrace.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    # caBundle is set in the cluster, so that the chart renders the same every time.
    clientConfig:
      service:
        name: {{ include "headrace.name" $ }}-webhook
        namespace: {{ quote .Release.Namespace }}
        path: /validate
        port: 443
    rules:
      - apiGroups: [headrace.dev]
        apiVersions: [v1alpha1]
        resources: [replicationgraphs, errorhandlers]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    # A resume or the removal of a finalizer must work while the webhook is down.
    matchConditions:
      - name: spec-changed
        expression: request.operation == 'CREATE' || object.spec != oldObject.spec
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
{{- end }}
