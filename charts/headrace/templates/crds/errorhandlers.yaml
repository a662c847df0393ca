{{- if .Values.crds.install }}
# Generated from runtime/headrace/spec by hack/generate.py; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: errorhandlers.headrace.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: headrace.dev
  scope: Namespaced
  names:
    kind: ErrorHandler
    listKind: ErrorHandlerList
    plural: errorhandlers
    singular: errorhandler
    shortNames:
    - eh
    categories:
    - headrace
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Graph
      type: string
      jsonPath: .spec.graph
    - name: Edge
      type: string
      jsonPath: .spec.edge
    - name: Type
      type: string
      jsonPath: .spec.type
    - name: Subtype
      type: string
      jsonPath: .spec.subtype
    - name: Action
      type: string
      jsonPath: .spec.action
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Fired
      type: integer
      jsonPath: .status.fired
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    selectableFields:
    - jsonPath: .spec.graph
    schema:
      openAPIV3Schema:
        type: object
        description: Says what an error on one edge of a ReplicationGraph leads to.
        required:
        - spec
        properties:
          apiVersion:
            type: string
            description: headrace.dev/v1alpha1.
          kind:
            type: string
            description: ErrorHandler.
          metadata:
            type: object
          spec:
            description: The errors to match, and the action to take.
            properties:
              graph:
                description: The ReplicationGraph, in the same namespace.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                  rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
              edge:
                description: The edge that the handler sits on.
                enum:
                - source-capture
                - capture-queue
                - queue-applier
                - applier-target
                type: string
              target:
                description: One target, on an applier's edge. Omitted, the handler covers every target.
                maxLength: 56
                type: string
                x-kubernetes-validations:
                - message: use lower-case letters, digits and '-', with a letter or digit at each end
                  rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?)$')
              type:
                description: The kind of error.
                enum:
                - CONNECTION_ERROR
                - DML_ERROR
                - TRANSFORMATION_ERROR
                - CONSTRAINT_VIOLATION
                - ANY_ERROR
                type: string
              subtype:
                description: The kind of constraint, for CONSTRAINT_VIOLATION.
                enum:
                - PK
                - FK
                - CHECK
                type: string
              opcodes:
                description: The operations to match. Omitted, all match.
                items:
                  enum:
                  - INSERT
                  - UPDATE
                  - DELETE
                  type: string
                minItems: 1
                type: array
              tables:
                description: The source tables to match, without patterns. Omitted, all match.
                items:
                  maxLength: 512
                  type: string
                minItems: 1
                type: array
              action:
                description: What the error leads to.
                enum:
                - ABORT
                - CONTINUE
                - RETRY
                type: string
              continueMax:
                description: How many changes CONTINUE skips before the next one aborts.
                minimum: 1
                type: integer
              purgeErrors:
                description: Empty this source's rows from the conflict table at each start or resume that a user asks for.
                type: boolean
              retry:
                description: How to retry a CONNECTION_ERROR.
                properties:
                  attempts:
                    description: How many times to try again before aborting. Defaults to 180.
                    minimum: 1
                    type: integer
                  intervalSeconds:
                    description: The wait between attempts. Defaults to 10.
                    maximum: 86400
                    minimum: 1
                    type: integer
                type: object
            required:
            - graph
            - edge
            - type
            - action
            type: object
            x-kubernetes-validations:
            - rule: self.type != 'CONNECTION_ERROR' || self.action in ['RETRY', 'ABORT']
              message: CONNECTION_ERROR does not go with this action; set action to RETRY or ABORT
              fieldPath: .action
            - rule: self.type != 'DML_ERROR' || self.action in ['ABORT', 'RETRY']
              message: DML_ERROR does not go with this action; set action to ABORT or RETRY
              fieldPath: .action
            - rule: self.type != 'TRANSFORMATION_ERROR' || self.action in ['ABORT', 'CONTINUE']
              message: TRANSFORMATION_ERROR does not go with this action; set action to ABORT or CONTINUE
              fieldPath: .action
            - rule: self.type != 'CONSTRAINT_VIOLATION' || self.action in ['ABORT', 'CONTINUE']
              message: CONSTRAINT_VIOLATION does not go with this action; set action to ABORT or CONTINUE
              fieldPath: .action
            - rule: self.type != 'ANY_ERROR' || self.action in ['ABORT', 'CONTINUE']
              message: ANY_ERROR does not go with this action; set action to ABORT or CONTINUE
              fieldPath: .action
            - rule: self.type != 'DML_ERROR' || self.edge in ['applier-target']
              message: DML_ERROR does not go with this edge; set edge to applier-target
              fieldPath: .edge
            - rule: self.type != 'TRANSFORMATION_ERROR' || self.edge in ['capture-queue', 'applier-target']
              message: TRANSFORMATION_ERROR does not go with this edge; set edge to capture-queue or applier-target
              fieldPath: .edge
            - rule: self.type != 'CONSTRAINT_VIOLATION' || self.edge in ['applier-target']
              message: CONSTRAINT_VIOLATION does not go with this edge; set edge to applier-target
              fieldPath: .edge
            - rule: '!has(self.opcodes) || self.type != ''CONNECTION_ERROR'''
              message: a CONNECTION_ERROR concerns no row; remove opcodes
              fieldPath: .opcodes
            - rule: '!has(self.tables) || self.type != ''CONNECTION_ERROR'''
              message: a CONNECTION_ERROR concerns no row; remove tables
              fieldPath: .tables
            - rule: '!has(self.subtype) || self.type == ''CONSTRAINT_VIOLATION'''
              message: only CONSTRAINT_VIOLATION has subtypes; remove subtype, or change type
              fieldPath: .subtype
            - rule: '!has(self.continueMax) || self.action == ''CONTINUE'''
              message: continueMax limits CONTINUE; remove it, or set action to CONTINUE
              fieldPath: .continueMax
            - rule: '!has(self.retry) || self.type == ''CONNECTION_ERROR'' && self.action == ''RETRY'''
              message: retry is for CONNECTION_ERROR with RETRY; remove it, or change type and action
              fieldPath: .retry
            - rule: '!has(self.target) || self.edge in [''queue-applier'', ''applier-target'']'
              message: capture serves every target; remove target, or set edge to queue-applier or applier-target
              fieldPath: .target
          status:
            description: Written by the operator.
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              conditions:
                description: The standard conditions.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: A stable PascalCase name for the cause.
                      type: string
                    message:
                      description: The cause, and what to do next.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it was derived from.
                      type: integer
                    lastTransitionTime:
                      description: When the status last flipped.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fired:
                description: How often the handler has taken an error.
                type: integer
            type: object
{{- end }}
