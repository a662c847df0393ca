{{- if .Values.crds.install }}
# Generated from runtime/headrace/spec by hack/generate.py; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: replicationgraphs.headrace.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: headrace.dev
  scope: Namespaced
  names:
    kind: ReplicationGraph
    listKind: ReplicationGraphList
    plural: replicationgraphs
    singular: replicationgraph
    shortNames:
    - rg
    categories:
    - headrace
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: InSync
      type: string
      jsonPath: .status.conditions[?(@.type=="InSync")].status
    - name: State
      type: string
      jsonPath: .status.state
    - name: Lag
      type: integer
      jsonPath: .status.lagSeconds
    - name: Skipped
      type: integer
      jsonPath: .status.skipped
    - name: Message
      type: string
      jsonPath: .status.message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Replicates one PostgreSQL database through Kafka to one or more PostgreSQL targets.
        required:
        - spec
        properties:
          apiVersion:
            type: string
            description: headrace.dev/v1alpha1.
          kind:
            type: string
            description: ReplicationGraph.
          metadata:
            type: object
          spec:
            description: The source, the queue and the targets.
            properties:
              source:
                description: Where the changes come from.
                properties:
                  connection:
                    description: The source database.
                    properties:
                      uriSecretRef:
                        description: A Secret with the whole connection string. Give this, or host.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                          key:
                            description: The key that holds a libpq URI or keyword string. Defaults to uri.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                              rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                        required:
                        - name
                        type: object
                      host:
                        description: The server's host name or address.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: give a host name or an address, with no scheme or path
                          rule: self.matches(r'^(?:[-A-Za-z0-9_.:]+)$')
                      port:
                        description: The server's port; 5432 if omitted.
                        maximum: 65535
                        minimum: 1
                        type: integer
                      database:
                        description: The database's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: give a PostgreSQL name
                          rule: self.matches(r'^(?:[^\x00]+)$')
                      credentialsSecretRef:
                        description: A Secret with the keys username and password.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                        required:
                        - name
                        type: object
                      tls:
                        description: TLS settings, which override those in the connection string.
                        properties:
                          caSecretRef:
                            description: The CA that signed the server's certificate. Omitted, the system's CAs are used.
                            properties:
                              name:
                                description: The Secret's name, in the graph's namespace.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                  rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                              key:
                                description: The key that holds the CA certificates, as PEM. Defaults to ca.crt.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                                  rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                            required:
                            - name
                            type: object
                          clientCertSecretRef:
                            description: A client certificate, under the keys tls.crt and tls.key, or user.crt and user.key.
                            properties:
                              name:
                                description: The Secret's name, in the graph's namespace.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                  rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                            required:
                            - name
                            type: object
                          mode:
                            description: libpq's sslmode. Defaults to verify-full.
                            enum:
                            - disable
                            - prefer
                            - require
                            - verify-ca
                            - verify-full
                            type: string
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - rule: has(self.uriSecretRef) != has(self.host)
                      message: give either uriSecretRef, or host with database and credentialsSecretRef
                      fieldPath: .uriSecretRef
                    - rule: '!has(self.uriSecretRef) || !(has(self.port) || has(self.database) || has(self.credentialsSecretRef))'
                      message: the connection string holds the port, database and credentials; remove those fields, or use
                        host
                      fieldPath: .uriSecretRef
                    - rule: '!has(self.host) || has(self.database)'
                      message: name the database to connect to on host
                      fieldPath: .database
                    - rule: '!has(self.host) || has(self.credentialsSecretRef)'
                      message: name a Secret with the keys username and password
                      fieldPath: .credentialsSecretRef
                  tables:
                    description: The tables to replicate. An exact name overrides a pattern.
                    items:
                      properties:
                        name:
                          description: A table, spelled as in SQL, or a pattern with *, which also picks up tables created
                            later.
                          maxLength: 512
                          type: string
                        insertOnly:
                          description: Publish inserts alone, which is safe for a table with no key.
                          type: boolean
                      required:
                      - name
                      type: object
                    minItems: 1
                    type: array
                  exclude:
                    description: Names or patterns that the patterns in tables do not pick up.
                    items:
                      type: string
                    type: array
                  keylessTables:
                    description: What to do about a table with no replica identity, whose updates would fail once it is published.
                      Defaults to Refuse.
                    enum:
                    - Refuse
                    - SetReplicaIdentityFull
                    type: string
                  slot:
                    description: The replication slot.
                    properties:
                      name:
                        description: The replication slot; made from the graph's namespace and name if omitted. It cannot
                          be changed.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use lower-case letters, digits and '_'
                          rule: self.matches(r'^(?:[a-z0-9_]+)$')
                      maxRetainedWal:
                        description: The most WAL that a stopped capture keeps. Past it the slot is dropped, and a resync
                          follows. Defaults to 20Gi.
                        maxLength: 20
                        type: string
                        x-kubernetes-validations:
                        - message: give a size, such as 512Mi or 20Gi
                          rule: self.matches(r'^(?:[1-9][0-9]*(\.[0-9]+)?(k|[MGT]|[KMGT]i)?)$')
                    type: object
                  publication:
                    description: The publication.
                    properties:
                      name:
                        description: The publication; made from the graph's namespace and name if omitted. It cannot be changed.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: give a PostgreSQL name
                          rule: self.matches(r'^(?:[^\x00]+)$')
                      managed:
                        description: Whether Headrace creates and maintains it. If false, a DBA has made it. Defaults to true.
                        type: boolean
                    type: object
                  mappings:
                    description: Mappings that run in capture, before anything reaches Kafka.
                    items:
                      properties:
                        table:
                          description: The incoming table, or schema.* for a whole schema.
                          type: string
                        to:
                          description: The outgoing table, or schema.* for a whole schema.
                          type: string
                        skipOperations:
                          description: Operations that are not passed on.
                          items:
                            enum:
                            - INSERT
                            - UPDATE
                            - DELETE
                            - TRUNCATE
                            type: string
                          type: array
                        unlistedColumns:
                          description: What becomes of the columns that are not listed. Defaults to Keep.
                          enum:
                          - Keep
                          - Drop
                          type: string
                        columns:
                          description: Columns to rename, rewrite, drop or add.
                          items:
                            properties:
                              name:
                                description: The incoming column. Omit it to add a computed column.
                                type: string
                              to:
                                description: The outgoing column's name.
                                type: string
                              formula:
                                description: An expression over value and row.<column> that gives the outgoing value.
                                type: string
                              drop:
                                description: Leave the column out.
                                type: boolean
                              hmacKeySecretRef:
                                description: The key for the formula's hmac() function.
                                properties:
                                  name:
                                    description: The Secret's name, in the graph's namespace.
                                    maxLength: 253
                                    pattern: ^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                                    type: string
                                  key:
                                    description: The key that holds the HMAC key. Defaults to key.
                                    maxLength: 253
                                    pattern: ^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$
                                    type: string
                                required:
                                - name
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - rule: has(self.name) || has(self.to) && has(self.formula)
                              message: name the incoming column, or give to and formula for a computed one
                              fieldPath: .name
                            - rule: '!(has(self.drop) && self.drop && (has(self.to) || has(self.formula)))'
                              message: a dropped column has no to or formula; remove those, or drop
                              fieldPath: .drop
                          type: array
                      required:
                      - table
                      type: object
                    type: array
                  pods:
                    description: Settings of the capture pod.
                    properties:
                      resources:
                        description: The container's requests and limits.
                        properties:
                          requests:
                            description: 'What the container is sure to get, such as cpu: 500m.'
                            type: object
                            additionalProperties:
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                          limits:
                            description: 'The most that the container may use, such as memory: 1Gi.'
                            type: object
                            additionalProperties:
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                        type: object
                      nodeSelector:
                        description: The pod's node selector.
                        type: object
                        additionalProperties:
                          type: string
                      tolerations:
                        description: The pod's tolerations.
                        items:
                          properties:
                            key:
                              description: The taint's key.
                              type: string
                            operator:
                              description: Equal or Exists.
                              type: string
                            value:
                              description: The taint's value.
                              type: string
                            effect:
                              description: NoSchedule, PreferNoSchedule or NoExecute.
                              type: string
                            tolerationSeconds:
                              description: How long a NoExecute taint is tolerated.
                              type: integer
                          type: object
                        type: array
                      affinity:
                        description: The pod's affinity.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      labels:
                        description: Labels to add to the pod.
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        description: Annotations to add to the pod.
                        type: object
                        additionalProperties:
                          type: string
                    type: object
                required:
                - connection
                - tables
                type: object
                x-kubernetes-validations:
                - rule: '(has(self.slot) && has(self.slot.name) ? self.slot.name : '''') == (has(oldSelf.slot) && has(oldSelf.slot.name)
                    ? oldSelf.slot.name : '''')'
                  message: the slot's name cannot be changed; restore it, or make a new graph
                  fieldPath: .slot.name
                - rule: '(has(self.publication) && has(self.publication.name) ? self.publication.name : '''') == (has(oldSelf.publication)
                    && has(oldSelf.publication.name) ? oldSelf.publication.name : '''')'
                  message: the publication's name cannot be changed; restore it, or make a new graph
                  fieldPath: .publication.name
              queue:
                description: The Kafka cluster that carries them.
                properties:
                  bootstrapServers:
                    description: Kafka brokers, as host:port, separated by commas.
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: list the brokers as host:port, separated by commas
                      rule: self.matches(r'^(?:[-A-Za-z0-9_.:\[\]]+( *, *[-A-Za-z0-9_.:\[\]]+)*)$')
                  topic:
                    description: The topic that carries the changes.
                    properties:
                      name:
                        description: The change topic's name; <namespace>.<name> if omitted. It cannot be changed.
                        maxLength: 237
                        type: string
                        x-kubernetes-validations:
                        - message: use ASCII letters, digits, '.', '_' and '-'
                          rule: self.matches(r'^(?:\.*[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                      managed:
                        description: Whether Headrace creates the graph's topics. If false, an admin has made them. Defaults
                          to true.
                        type: boolean
                      replicas:
                        description: The replication factor. Omitted, it is 3 if there are that many brokers, or the cluster's
                          default if higher.
                        maximum: 32
                        minimum: 1
                        type: integer
                      config:
                        description: Kafka settings of the change topic, such as retention.ms.
                        maxProperties: 64
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                    type: object
                    x-kubernetes-validations:
                    - rule: '!has(self.config) || !(''cleanup.policy'' in self.config) || self.config[''cleanup.policy'']
                        == ''delete'''
                      message: compaction would discard changes; set cleanup.policy to delete, or leave it out
                      fieldPath: .config
                  errorTopic:
                    description: Receives every change that was skipped or caused an abort; <topic>-error if omitted.
                    properties:
                      name:
                        description: The topic's name.
                        maxLength: 249
                        type: string
                        x-kubernetes-validations:
                        - message: use ASCII letters, digits, '.', '_' and '-'
                          rule: self.matches(r'^(?:\.*[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                    type: object
                  conflictTopic:
                    description: Receives constraint violations, for targets that ask for it; <topic>-conflict-tx if omitted.
                    properties:
                      name:
                        description: The topic's name.
                        maxLength: 249
                        type: string
                        x-kubernetes-validations:
                        - message: use ASCII letters, digits, '.', '_' and '-'
                          rule: self.matches(r'^(?:\.*[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                    type: object
                  tls:
                    description: Connect with TLS.
                    properties:
                      caSecretRef:
                        description: The CA that signed the server's certificate. Omitted, the system's CAs are used.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                          key:
                            description: The key that holds the CA certificates, as PEM. Defaults to ca.crt.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                              rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                        required:
                        - name
                        type: object
                      clientCertSecretRef:
                        description: A client certificate, under the keys tls.crt and tls.key, or user.crt and user.key.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                        required:
                        - name
                        type: object
                    type: object
                  authentication:
                    description: Authenticate with SASL.
                    properties:
                      type:
                        description: The SASL mechanism. The last two are OAUTHBEARER, by OIDC client credentials and by Amazon
                          MSK's IAM.
                        enum:
                        - scram-sha-512
                        - scram-sha-256
                        - plain
                        - oauth
                        - aws-msk-iam
                        type: string
                      username:
                        description: The Kafka user, for SCRAM and plain.
                        maxLength: 256
                        minLength: 1
                        type: string
                      passwordSecretRef:
                        description: The user's password, for SCRAM and plain.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                          key:
                            description: The key that holds the password. Defaults to password.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                              rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                        required:
                        - name
                        type: object
                      tokenEndpointUri:
                        description: Where tokens are issued, for oauth.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: give an https:// address, with no user or password in it
                          rule: self.matches(r'^(?:https?://[-A-Za-z0-9_.:\[\]]+(/[!-~]*)?)$')
                      clientId:
                        description: The client's name at the issuer, for oauth.
                        maxLength: 256
                        minLength: 1
                        type: string
                      clientSecretRef:
                        description: The client's secret, for oauth.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                          key:
                            description: The key that holds the client's secret. Defaults to clientSecret.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                              rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                        required:
                        - name
                        type: object
                      scope:
                        description: The scope to ask for, for oauth.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      extensions:
                        description: SASL extensions to send with the token, such as logicalCluster, for oauth.
                        maxProperties: 16
                        type: object
                        additionalProperties:
                          type: string
                      caSecretRef:
                        description: The CA that signed the token endpoint's certificate, for oauth. Omitted, the system's
                          CAs are used.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                          key:
                            description: The key that holds the CA certificates, as PEM. Defaults to ca.crt.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                              rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                        required:
                        - name
                        type: object
                      region:
                        description: The cluster's AWS region, for aws-msk-iam.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give an AWS region, such as eu-west-1
                          rule: self.matches(r'^(?:[a-z]+(-[a-z]+)+-[0-9]+)$')
                      credentialsSecretRef:
                        description: A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, for aws-msk-iam.
                          Omitted, the pod's own AWS identity is used.
                        properties:
                          name:
                            description: The Secret's name, in the graph's namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                        required:
                        - name
                        type: object
                    required:
                    - type
                    type: object
                    x-kubernetes-validations:
                    - rule: has(self.username) == (self.type in ['scram-sha-512', 'scram-sha-256', 'plain'])
                      message: give username if type is scram-sha-512 or scram-sha-256 or plain, and remove it otherwise
                      fieldPath: .username
                    - rule: has(self.passwordSecretRef) == (self.type in ['scram-sha-512', 'scram-sha-256', 'plain'])
                      message: give passwordSecretRef if type is scram-sha-512 or scram-sha-256 or plain, and remove it otherwise
                      fieldPath: .passwordSecretRef
                    - rule: has(self.tokenEndpointUri) == (self.type in ['oauth'])
                      message: give tokenEndpointUri if type is oauth, and remove it otherwise
                      fieldPath: .tokenEndpointUri
                    - rule: has(self.clientId) == (self.type in ['oauth'])
                      message: give clientId if type is oauth, and remove it otherwise
                      fieldPath: .clientId
                    - rule: has(self.clientSecretRef) == (self.type in ['oauth'])
                      message: give clientSecretRef if type is oauth, and remove it otherwise
                      fieldPath: .clientSecretRef
                    - rule: '!has(self.scope) || self.type in [''oauth'']'
                      message: scope is only for type oauth; remove it
                      fieldPath: .scope
                    - rule: '!has(self.extensions) || self.type in [''oauth'']'
                      message: extensions is only for type oauth; remove it
                      fieldPath: .extensions
                    - rule: '!has(self.caSecretRef) || self.type in [''oauth'']'
                      message: caSecretRef is only for type oauth; remove it
                      fieldPath: .caSecretRef
                    - rule: has(self.region) == (self.type in ['aws-msk-iam'])
                      message: give region if type is aws-msk-iam, and remove it otherwise
                      fieldPath: .region
                    - rule: '!has(self.credentialsSecretRef) || self.type in [''aws-msk-iam'']'
                      message: credentialsSecretRef is only for type aws-msk-iam; remove it
                      fieldPath: .credentialsSecretRef
                required:
                - bootstrapServers
                type: object
                x-kubernetes-validations:
                - rule: has(self.tls) || !has(self.authentication) || self.authentication.type != 'aws-msk-iam'
                  message: 'MSK takes IAM logins only over TLS; add tls: {}'
                  fieldPath: .tls
                - rule: '(has(self.topic) && has(self.topic.name) ? self.topic.name : '''') == (has(oldSelf.topic) && has(oldSelf.topic.name)
                    ? oldSelf.topic.name : '''')'
                  message: the topic's name cannot be changed; restore it, or make a new graph
                  fieldPath: .topic.name
              targets:
                description: Where they go, with one applier for each.
                items:
                  properties:
                    name:
                      description: Names the target in status, in handlers and on the command line.
                      maxLength: 56
                      type: string
                      x-kubernetes-validations:
                      - message: use lower-case letters, digits and '-', with a letter or digit at each end
                        rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?)$')
                    connection:
                      description: The target database.
                      properties:
                        uriSecretRef:
                          description: A Secret with the whole connection string. Give this, or host.
                          properties:
                            name:
                              description: The Secret's name, in the graph's namespace.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                            key:
                              description: The key that holds a libpq URI or keyword string. Defaults to uri.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                                rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                          required:
                          - name
                          type: object
                        host:
                          description: The server's host name or address.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: give a host name or an address, with no scheme or path
                            rule: self.matches(r'^(?:[-A-Za-z0-9_.:]+)$')
                        port:
                          description: The server's port; 5432 if omitted.
                          maximum: 65535
                          minimum: 1
                          type: integer
                        database:
                          description: The database's name.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: give a PostgreSQL name
                            rule: self.matches(r'^(?:[^\x00]+)$')
                        credentialsSecretRef:
                          description: A Secret with the keys username and password.
                          properties:
                            name:
                              description: The Secret's name, in the graph's namespace.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                          required:
                          - name
                          type: object
                        tls:
                          description: TLS settings, which override those in the connection string.
                          properties:
                            caSecretRef:
                              description: The CA that signed the server's certificate. Omitted, the system's CAs are used.
                              properties:
                                name:
                                  description: The Secret's name, in the graph's namespace.
                                  maxLength: 253
                                  type: string
                                  x-kubernetes-validations:
                                  - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                    rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                                key:
                                  description: The key that holds the CA certificates, as PEM. Defaults to ca.crt.
                                  maxLength: 253
                                  type: string
                                  x-kubernetes-validations:
                                  - message: 'name a key: use letters, digits, ''-'', ''_'' and ''.'''
                                    rule: self.matches(r'^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$')
                              required:
                              - name
                              type: object
                            clientCertSecretRef:
                              description: A client certificate, under the keys tls.crt and tls.key, or user.crt and user.key.
                              properties:
                                name:
                                  description: The Secret's name, in the graph's namespace.
                                  maxLength: 253
                                  type: string
                                  x-kubernetes-validations:
                                  - message: use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                                    rule: self.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                              required:
                              - name
                              type: object
                            mode:
                              description: libpq's sslmode. Defaults to verify-full.
                              enum:
                              - disable
                              - prefer
                              - require
                              - verify-ca
                              - verify-full
                              type: string
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - rule: has(self.uriSecretRef) != has(self.host)
                        message: give either uriSecretRef, or host with database and credentialsSecretRef
                        fieldPath: .uriSecretRef
                      - rule: '!has(self.uriSecretRef) || !(has(self.port) || has(self.database) || has(self.credentialsSecretRef))'
                        message: the connection string holds the port, database and credentials; remove those fields, or use
                          host
                        fieldPath: .uriSecretRef
                      - rule: '!has(self.host) || has(self.database)'
                        message: name the database to connect to on host
                        fieldPath: .database
                      - rule: '!has(self.host) || has(self.credentialsSecretRef)'
                        message: name a Secret with the keys username and password
                        fieldPath: .credentialsSecretRef
                    initialCopy:
                      description: Copy the source's existing rows before streaming. Defaults to true.
                      type: boolean
                    metadataSchema:
                      description: The schema that holds Headrace's own tables. It cannot be changed. Defaults to grdl.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: give a PostgreSQL name
                        rule: self.matches(r'^(?:[^\x00]+)$')
                    options:
                      description: Where failed changes are recorded, besides the error topic.
                      properties:
                        save.skipped.tx.to.db:
                          description: Record failed changes in the target's conflict table. Defaults to true.
                          type: boolean
                        save.skipped.tx.to.kafka:
                          description: Record constraint violations in the conflict topic.
                          type: boolean
                      type: object
                    mappings:
                      description: Mappings that run in this target's applier.
                      items:
                        properties:
                          table:
                            description: The incoming table, or schema.* for a whole schema.
                            type: string
                          to:
                            description: The outgoing table, or schema.* for a whole schema.
                            type: string
                          skipOperations:
                            description: Operations that are not passed on.
                            items:
                              enum:
                              - INSERT
                              - UPDATE
                              - DELETE
                              - TRUNCATE
                              type: string
                            type: array
                          unlistedColumns:
                            description: What becomes of the columns that are not listed. Defaults to Keep.
                            enum:
                            - Keep
                            - Drop
                            type: string
                          columns:
                            description: Columns to rename, rewrite, drop or add.
                            items:
                              properties:
                                name:
                                  description: The incoming column. Omit it to add a computed column.
                                  type: string
                                to:
                                  description: The outgoing column's name.
                                  type: string
                                formula:
                                  description: An expression over value and row.<column> that gives the outgoing value.
                                  type: string
                                drop:
                                  description: Leave the column out.
                                  type: boolean
                                hmacKeySecretRef:
                                  description: The key for the formula's hmac() function.
                                  properties:
                                    name:
                                      description: The Secret's name, in the graph's namespace.
                                      maxLength: 253
                                      pattern: ^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                                      type: string
                                    key:
                                      description: The key that holds the HMAC key. Defaults to key.
                                      maxLength: 253
                                      pattern: ^(?:\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*)$
                                      type: string
                                  required:
                                  - name
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - rule: has(self.name) || has(self.to) && has(self.formula)
                                message: name the incoming column, or give to and formula for a computed one
                                fieldPath: .name
                              - rule: '!(has(self.drop) && self.drop && (has(self.to) || has(self.formula)))'
                                message: a dropped column has no to or formula; remove those, or drop
                                fieldPath: .drop
                            type: array
                        required:
                        - table
                        type: object
                      type: array
                    suspend:
                      description: Pause this applier.
                      type: boolean
                    pods:
                      description: Settings of this applier's pod.
                      properties:
                        resources:
                          description: The container's requests and limits.
                          properties:
                            requests:
                              description: 'What the container is sure to get, such as cpu: 500m.'
                              type: object
                              additionalProperties:
                                pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                            limits:
                              description: 'The most that the container may use, such as memory: 1Gi.'
                              type: object
                              additionalProperties:
                                pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                          type: object
                        nodeSelector:
                          description: The pod's node selector.
                          type: object
                          additionalProperties:
                            type: string
                        tolerations:
                          description: The pod's tolerations.
                          items:
                            properties:
                              key:
                                description: The taint's key.
                                type: string
                              operator:
                                description: Equal or Exists.
                                type: string
                              value:
                                description: The taint's value.
                                type: string
                              effect:
                                description: NoSchedule, PreferNoSchedule or NoExecute.
                                type: string
                              tolerationSeconds:
                                description: How long a NoExecute taint is tolerated.
                                type: integer
                            type: object
                          type: array
                        affinity:
                          description: The pod's affinity.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        labels:
                          description: Labels to add to the pod.
                          type: object
                          additionalProperties:
                            type: string
                        annotations:
                          description: Annotations to add to the pod.
                          type: object
                          additionalProperties:
                            type: string
                      type: object
                  required:
                  - name
                  - connection
                  type: object
                  x-kubernetes-validations:
                  - rule: '!has(self.metadataSchema) || !self.metadataSchema.startsWith(''pg_'')'
                    message: PostgreSQL reserves names that start with pg_; choose another
                    fieldPath: .metadataSchema
                  - rule: '(has(self.metadataSchema) ? self.metadataSchema : ''grdl'') == (has(oldSelf.metadataSchema) ? oldSelf.metadataSchema
                      : ''grdl'')'
                    message: metadataSchema holds the target's position and cannot be changed; restore it, or add a new target
                    fieldPath: .metadataSchema
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              copy:
                description: How fast tables are read for copies and comparisons. An edit takes effect in a running copy.
                properties:
                  parallelism:
                    description: How many ranges are read at once. Defaults to 2.
                    maximum: 8
                    minimum: 1
                    type: integer
                  maxBytesPerSecond:
                    description: The most that ranges read from the source, for all targets together; no limit if omitted.
                    maxLength: 20
                    type: string
                    x-kubernetes-validations:
                    - message: give a size, such as 512Mi or 20Gi
                      rule: self.matches(r'^(?:[1-9][0-9]*(\.[0-9]+)?(k|[MGT]|[KMGT]i)?)$')
                type: object
              audit:
                description: The comparison of every row that each applier keeps up in the background.
                properties:
                  every:
                    description: Each row is compared at least this often, load permitting. 0s turns the audit off. Defaults
                      to 24h.
                    maxLength: 28
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration, such as 24h, 1h30m, 7d or 0s
                      rule: self.matches(r'^(?:([0-9]{1,6}[smhd])+)$')
                  repair:
                    description: Mend the rows that it finds to differ.
                    type: boolean
                type: object
              resyncPolicy:
                description: Whether a gap is healed by a resync, or aborts until a person runs one. Defaults to Automatic.
                enum:
                - Automatic
                - Manual
                type: string
              deletionPolicy:
                description: Whether deleting the graph drops the slot and the publications that it created. Defaults to Delete.
                enum:
                - Delete
                - Retain
                type: string
              suspend:
                description: Pause capture and every applier.
                type: boolean
              pods:
                description: Settings of every pod.
                properties:
                  resources:
                    description: The container's requests and limits.
                    properties:
                      requests:
                        description: 'What the container is sure to get, such as cpu: 500m.'
                        type: object
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                      limits:
                        description: 'The most that the container may use, such as memory: 1Gi.'
                        type: object
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                    type: object
                  nodeSelector:
                    description: The pod's node selector.
                    type: object
                    additionalProperties:
                      type: string
                  tolerations:
                    description: The pod's tolerations.
                    items:
                      properties:
                        key:
                          description: The taint's key.
                          type: string
                        operator:
                          description: Equal or Exists.
                          type: string
                        value:
                          description: The taint's value.
                          type: string
                        effect:
                          description: NoSchedule, PreferNoSchedule or NoExecute.
                          type: string
                        tolerationSeconds:
                          description: How long a NoExecute taint is tolerated.
                          type: integer
                      type: object
                    type: array
                  affinity:
                    description: The pod's affinity.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  labels:
                    description: Labels to add to the pod.
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    description: Annotations to add to the pod.
                    type: object
                    additionalProperties:
                      type: string
                type: object
            required:
            - source
            - queue
            - targets
            type: object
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
              state:
                description: The state of the worst module or edge. Defaults to Pending.
                enum:
                - Pending
                - Copying
                - Healthy
                - Retrying
                - Red
                - Aborted
                - Suspended
                type: string
              message:
                description: The Ready condition's message.
                type: string
              lagSeconds:
                description: The lag of the target that is furthest behind; absent if none is known to lag and one's lag is
                  unknown.
                type: integer
              skipped:
                description: Skipped changes that have not been repaired or discarded, over all targets.
                type: integer
              nodes:
                description: The servers and the modules.
                items:
                  properties:
                    lagSeconds:
                      description: The age of the oldest change that this module has yet to pass on; absent if that is unknown.
                      type: integer
                    vectorsPerSecond:
                      description: The recent rate.
                      type: integer
                    skipped:
                      description: Skipped changes that have not been repaired or discarded.
                      type: integer
                    absentUpdates:
                      description: Updates of a row that the target lacked.
                      type: integer
                    absentDeletes:
                      description: Deletes of a row that the target lacked.
                      type: integer
                    retainedWalBytes:
                      description: WAL that the slot holds on the source.
                      type: integer
                    retentionUsedPercent:
                      description: How near the target is to being overtaken by the topic's retention; at 100 it is.
                      type: integer
                    copyProgress:
                      description: The copy under way.
                      properties:
                        table:
                          description: The table being copied.
                          type: string
                        tablesDone:
                          description: Tables finished.
                          type: integer
                        tablesTotal:
                          description: Tables in this copy.
                          type: integer
                        rowsDone:
                          description: Rows copied, over all tables.
                          type: integer
                        rowsEstimated:
                          description: The source's estimate of the rows in this copy; 0 until each of its tables has begun.
                          type: integer
                      required:
                      - table
                      - tablesDone
                      - tablesTotal
                      - rowsDone
                      - rowsEstimated
                      type: object
                    copying:
                      description: The tables that it is at.
                      items:
                        properties:
                          table:
                            description: The table.
                            type: string
                          rowsDone:
                            description: Its rows so far.
                            type: integer
                          rowsEstimated:
                            description: The source's estimate of its rows; 0 if it has none.
                            type: integer
                          rowsPerSecond:
                            description: The rate since its first range.
                            type: integer
                          secondsLeft:
                            description: At that rate; absent without an estimate.
                            type: integer
                          waiting:
                            description: Why its next range cannot be read yet.
                            type: string
                        required:
                        - table
                        - rowsDone
                        - rowsEstimated
                        - rowsPerSecond
                        type: object
                      type: array
                    comparing:
                      description: The tables that are being compared for `verify`, or because they are unproved.
                      items:
                        properties:
                          table:
                            description: The table.
                            type: string
                          rowsDone:
                            description: Its rows so far.
                            type: integer
                          rowsEstimated:
                            description: The source's estimate of its rows; 0 if it has none.
                            type: integer
                          rowsPerSecond:
                            description: The rate since its first range.
                            type: integer
                          secondsLeft:
                            description: At that rate; absent without an estimate.
                            type: integer
                          waiting:
                            description: Why its next range cannot be read yet.
                            type: string
                        required:
                        - table
                        - rowsDone
                        - rowsEstimated
                        - rowsPerSecond
                        type: object
                      type: array
                    audit:
                      description: How far the audit has come; absent if it is off.
                      properties:
                        lastEnded:
                          description: When the last full audit ended.
                          format: date-time
                          type: string
                        tablesDone:
                          description: The tables that the audit under way has passed; absent between audits.
                          type: integer
                        tablesTotal:
                          description: The tables that it walks.
                          type: integer
                        current:
                          description: The table that it is at.
                          properties:
                            table:
                              description: The table.
                              type: string
                            rowsDone:
                              description: Its rows so far.
                              type: integer
                            rowsEstimated:
                              description: The source's estimate of its rows; 0 if it has none.
                              type: integer
                            rowsPerSecond:
                              description: The rate since its first range.
                              type: integer
                            secondsLeft:
                              description: At that rate; absent without an estimate.
                              type: integer
                            waiting:
                              description: Why its next range cannot be read yet.
                              type: string
                          required:
                          - table
                          - rowsDone
                          - rowsEstimated
                          - rowsPerSecond
                          type: object
                        leftOut:
                          description: A sentence for each reason to leave tables out.
                          items:
                            type: string
                          type: array
                      type: object
                    name:
                      description: source, capture, queue, applier/<target> or target/<target>.
                      type: string
                    state:
                      description: The node's state. Red marks the server at fault, and Aborted a module that has stopped.
                      enum:
                      - Pending
                      - Copying
                      - Healthy
                      - Retrying
                      - Red
                      - Aborted
                      - Suspended
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              edges:
                description: The links between them.
                items:
                  properties:
                    name:
                      description: source-capture, capture-queue, queue-applier/<target> or applier-target/<target>.
                      type: string
                    state:
                      description: The edge's state.
                      enum:
                      - Pending
                      - Copying
                      - Healthy
                      - Retrying
                      - Red
                      - Aborted
                      - Suspended
                      type: string
                    attempt:
                      description: The number of the current retry.
                      type: integer
                    error:
                      description: Why the edge is Retrying or Red.
                      properties:
                        edge:
                          description: The edge on which it happened.
                          enum:
                          - source-capture
                          - capture-queue
                          - queue-applier
                          - applier-target
                          type: string
                        reason:
                          description: A stable PascalCase name for the cause.
                          type: string
                        message:
                          description: What happened, and what to do next.
                          type: string
                        type:
                          description: The error's type; absent for errors that never reach a handler.
                          enum:
                          - CONNECTION_ERROR
                          - DML_ERROR
                          - TRANSFORMATION_ERROR
                          - CONSTRAINT_VIOLATION
                          - ANY_ERROR
                          type: string
                        subtype:
                          description: The kind of constraint.
                          enum:
                          - PK
                          - FK
                          - CHECK
                          type: string
                        sqlState:
                          description: PostgreSQL's error code.
                          type: string
                        table:
                          description: The table concerned.
                          type: string
                        constraint:
                          description: The constraint concerned.
                          type: string
                        handler:
                          description: The handler that took the error.
                          type: string
                        vector:
                          description: Identifies the change that failed, if `headrace skip` can pass over it.
                          type: string
                      required:
                      - edge
                      - reason
                      - message
                      type: object
                  required:
                  - name
                  - state
                  type: object
                type: array
              names:
                description: The names in use on the source and in Kafka.
                properties:
                  slot:
                    description: The replication slot.
                    type: string
                  publication:
                    description: The publication.
                    type: string
                  insertOnlyPublication:
                    description: The publication of the insertOnly tables.
                    type: string
                  topic:
                    description: The change topic.
                    type: string
                  errorTopic:
                    description: The topic of changes that were skipped or caused an abort.
                    type: string
                  conflictTopic:
                    description: The topic of constraint violations.
                    type: string
                  controlTopic:
                    description: The topic on which appliers ask capture for a copy.
                    type: string
                required:
                - slot
                - publication
                - insertOnlyPublication
                - topic
                - errorTopic
                - conflictTopic
                - controlTopic
                type: object
              metadataSchemas:
                description: The schema of Headrace's own tables, by target.
                type: object
                additionalProperties:
                  type: string
              builtInHandler:
                description: The handler that every edge has, and that comes after all others.
                properties:
                  type:
                    description: The kind of error. Defaults to CONNECTION_ERROR.
                    enum:
                    - CONNECTION_ERROR
                    - DML_ERROR
                    - TRANSFORMATION_ERROR
                    - CONSTRAINT_VIOLATION
                    - ANY_ERROR
                    type: string
                  action:
                    description: What the error leads to. Defaults to RETRY.
                    enum:
                    - ABORT
                    - CONTINUE
                    - RETRY
                    type: string
                  retry:
                    description: How it is retried.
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
                type: object
              started:
                description: Whether a module has ever got past Pending.
                type: boolean
              ownsSlot:
                description: Whether capture created the slot, so that deleting the graph drops it.
                type: boolean
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: metadata.name labels the graph's pods; shorten it to 63 characters
{{- end }}
