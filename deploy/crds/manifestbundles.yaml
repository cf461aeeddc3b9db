# Generated from src/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: manifestbundles.manifestbundle.dev
  labels:
    app.kubernetes.io/name: manifest-bundle
spec:
  group: manifestbundle.dev
  scope: Namespaced
  names:
    kind: ManifestBundle
    listKind: ManifestBundleList
    plural: manifestbundles
    singular: manifestbundle
    shortNames:
      - mb
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Mode
          type: string
          jsonPath: .spec.mode
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Plan
          type: string
          jsonPath: .status.plan.id
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Revision
          type: string
          jsonPath: .status.revision
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
      schema:
        openAPIV3Schema:
          type: object
          description: A set of Kubernetes objects that is planned, applied and kept in sync under one identity.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What the cluster should hold, and how to get there.
              type: object
              properties:
                serviceAccountName:
                  description: >-
                    The ServiceAccount, in the bundle's namespace, that makes every request for this bundle. The default
                    is the controller's --default-service-account.
                  type: string
                  minLength: 1
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                kubeConfig:
                  description: Another cluster to apply to.
                  type: object
                  properties:
                    secretRef:
                      type: object
                      properties:
                        name:
                          type: string
                          minLength: 1
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          description: A Secret in the bundle's namespace.
                        key:
                          default: value
                          description: The key that holds the kubeconfig.
                          type: string
                          minLength: 1
                          maxLength: 253
                      required:
                        - name
                      description: Where the kubeconfig is. It must carry its credentials inline.
                  required:
                    - secretRef
                mode:
                  default: Apply
                  description: Apply carries out each plan. Approve waits for approvedPlan. Plan only reports.
                  type: string
                  enum:
                    - Apply
                    - Approve
                    - Plan
                approvedPlan:
                  description: The status.plan.id that may be carried out, once.
                  type: string
                planStrategy:
                  default: Local
                  description: Local needs only read access. Server also dry-runs the changes, where that is allowed.
                  type: string
                  enum:
                    - Local
                    - Server
                deletionPolicy:
                  default: Delete
                  description: What deleting the bundle does to its objects.
                  type: string
                  enum:
                    - Delete
                    - Orphan
                massDeletePercent:
                  default: 50
                  description: >-
                    A plan that deletes more than 10 objects and more than this share of them waits for approval. 100
                    turns the hold off.
                  type: integer
                  minimum: 0
                  maximum: 100
                  format: int32
                wait:
                  default: false
                  description: Whether Ready also needs every object to be healthy.
                  type: boolean
                timeout:
                  default: 5m
                  description: How long an object may take to become healthy.
                  type: string
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                interval:
                  default: 1m
                  description: How often sources are polled, and objects too where watching them is forbidden.
                  type: string
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                suspend:
                  default: false
                  description: Stops all fetching, planning and applying.
                  type: boolean
                dependsOn:
                  description: Bundles that must be Ready before this one is applied.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        description: A bundle in the same namespace.
                    required:
                      - name
                ignore:
                  description: Fields that are set when an object is created, and then left to others.
                  type: array
                  items:
                    type: object
                    properties:
                      group:
                        description: The API group to match. Unset matches any.
                        type: string
                      kind:
                        description: The kind to match. Unset matches any.
                        type: string
                      namespace:
                        description: The namespace to match. Unset matches any.
                        type: string
                      name:
                        description: The name to match. Unset matches any.
                        type: string
                      paths:
                        minItems: 1
                        type: array
                        items:
                          type: string
                          minLength: 1
                        description: Field paths as plans print them, such as spec.replicas. [*] matches every item of a list.
                    required:
                      - paths
                decryption:
                  description: Keys for files encrypted with SOPS.
                  type: object
                  properties:
                    secretRef:
                      type: object
                      properties:
                        name:
                          type: string
                          minLength: 1
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          description: A Secret in the bundle's namespace.
                      required:
                        - name
                      description: Holds age identities, under keys that end in .agekey.
                  required:
                    - secretRef
                applyStrategy:
                  description: ServerSide (the default) uses server-side apply. ClientSide uses kubectl's three-way merge.
                  type: string
                  enum:
                    - ServerSide
                    - ClientSide
                onConflict:
                  description: >-
                    What to do when another manager changed a declared field. Reclaim (the default) takes back edits
                    made by hand and reports the rest. Force takes all. Fail takes none.
                  type: string
                  enum:
                    - Reclaim
                    - Force
                    - Fail
                prune:
                  description: >-
                    What happens to an object that leaves the bundle. Safe (the default) deletes it, but leaves
                    Namespaces, CRDs, volumes, claims and bundles in place. All deletes those too. None deletes nothing.
                  type: string
                  enum:
                    - Safe
                    - All
                    - None
                replace:
                  description: >-
                    What a change to an immutable field does. Never (the default) blocks the plan. IfImmutable deletes
                    the object and creates it again.
                  type: string
                  enum:
                    - Never
                    - IfImmutable
                defaultNamespace:
                  description: The namespace of namespaced objects that name none. The default is the bundle's.
                  type: string
                  minLength: 1
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                manifests:
                  maxItems: 5000
                  type: array
                  items:
                    type: object
                    properties:
                      object:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: One Kubernetes object.
                      yaml:
                        description: One or more YAML documents.
                        type: string
                      git:
                        description: Manifests, a kustomization or a chart in a Git repository.
                        type: object
                        properties:
                          url:
                            type: string
                            minLength: 1
                            description: An https:// or ssh:// URL, or user@host:path.
                          ref:
                            description: >-
                              A branch, tag, full commit hash or semver range. The default is the repository's default
                              branch.
                            type: string
                          path:
                            description: >-
                              A file, a kustomization, a chart or a folder of manifests. The default is the repository's
                              root.
                            type: string
                          secretRef:
                            description: 'Credentials: username and password, bearerToken, or identity and known_hosts; and ca.crt.'
                            type: object
                            properties:
                              name:
                                type: string
                                minLength: 1
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                description: A Secret in the bundle's namespace.
                            required:
                              - name
                          releaseName:
                            description: The chart's .Release.Name. The default is the bundle's name.
                            type: string
                            minLength: 1
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          values:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            description: Values that override the chart's own.
                        required:
                          - url
                      url:
                        description: A file to download.
                        type: object
                        properties:
                          url:
                            type: string
                            minLength: 1
                            description: An https:// URL of a YAML or JSON file.
                          sha256:
                            description: The file's checksum. A file that differs is refused.
                            type: string
                            pattern: ^[0-9a-fA-F]{64}$
                        required:
                          - url
                      helm:
                        description: A chart from a repository or an OCI registry.
                        type: object
                        properties:
                          repository:
                            type: string
                            minLength: 1
                            description: An https:// chart repository or an oci:// registry path.
                          chart:
                            type: string
                            minLength: 1
                            maxLength: 253
                            description: The chart's name.
                          version:
                            description: A version or a semver range. The default is the newest release.
                            type: string
                          secretRef:
                            description: 'Credentials: username and password; and ca.crt.'
                            type: object
                            properties:
                              name:
                                type: string
                                minLength: 1
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                description: A Secret in the bundle's namespace.
                            required:
                              - name
                          releaseName:
                            description: The chart's .Release.Name. The default is the bundle's name.
                            type: string
                            minLength: 1
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          values:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            description: Values that override the chart's own.
                        required:
                          - repository
                          - chart
                      applyStrategy:
                        description: ServerSide (the default) uses server-side apply. ClientSide uses kubectl's three-way merge.
                        type: string
                        enum:
                          - ServerSide
                          - ClientSide
                      onConflict:
                        description: >-
                          What to do when another manager changed a declared field. Reclaim (the default) takes back
                          edits made by hand and reports the rest. Force takes all. Fail takes none.
                        type: string
                        enum:
                          - Reclaim
                          - Force
                          - Fail
                      prune:
                        description: >-
                          What happens to an object that leaves the bundle. Safe (the default) deletes it, but leaves
                          Namespaces, CRDs, volumes, claims and bundles in place. All deletes those too. None deletes
                          nothing.
                        type: string
                        enum:
                          - Safe
                          - All
                          - None
                      replace:
                        description: >-
                          What a change to an immutable field does. Never (the default) blocks the plan. IfImmutable
                          deletes the object and creates it again.
                        type: string
                        enum:
                          - Never
                          - IfImmutable
                      defaultNamespace:
                        description: The namespace of namespaced objects that name none. The default is the bundle's.
                        type: string
                        minLength: 1
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      wave:
                        description: A wave is applied once all lower waves are healthy. The default is 0.
                        type: integer
                        minimum: -2147483648
                        maximum: 2147483647
                        format: int32
                      isCRD:
                        description: >-
                          Whether a CRD defines these objects' kinds. True insists on reading the CRD, false uses
                          OpenAPI only, and unset takes whichever is available.
                        type: boolean
                    x-kubernetes-validations:
                      - rule: >-
                          (dyn(self).size() == 1 && has(self.object)) || (has(self.object) ? 1 : 0) + (has(self.yaml) ?
                          1 : 0) + (has(self.git) ? 1 : 0) + (has(self.url) ? 1 : 0) + (has(self.helm) ? 1 : 0) == 1
                        message: an entry needs exactly one of object, yaml, git, url, helm
                  description: Where the objects come from. Each entry has exactly one source, and any options.
              required:
                - manifests
            status:
              description: What the controller found, planned and did.
              x-kubernetes-map-type: atomic
              default:
                observedGeneration: -1
              type: object
              properties:
                observedGeneration:
                  description: The generation of the spec that this status is about.
                  type: integer
                  format: int32
                lastHandledRequest:
                  description: The last requested-at annotation that was acted on.
                  type: string
                revision:
                  description: What the remote sources resolved to.
                  type: string
                conditions:
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  description: Ready sums up the others, which follow the steps from source to health.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        enum:
                          - Ready
                          - SourceReady
                          - SchemaResolved
                          - Planned
                          - Permitted
                          - Synced
                          - Healthy
                          - Reconciling
                          - Stalled
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                        description: Whether it holds.
                      reason:
                        type: string
                        description: Why, in one word.
                      message:
                        type: string
                        description: Which object, what is wrong and what to do.
                      observedGeneration:
                        type: integer
                        description: The generation of the spec that this is about.
                        format: int64
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When the status last changed.
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - observedGeneration
                      - lastTransitionTime
                plan:
                  description: What is still to do. It has no changes once the cluster matches.
                  type: object
                  properties:
                    id:
                      description: The value for spec.approvedPlan. Absent when there is nothing to do.
                      type: string
                    summary:
                      type: object
                      properties:
                        create:
                          type: integer
                          description: Objects to create.
                          format: int64
                        update:
                          type: integer
                          description: Objects to update.
                          format: int64
                        replace:
                          type: integer
                          description: Objects to delete and create again.
                          format: int64
                        delete:
                          type: integer
                          description: Objects to delete.
                          format: int64
                        release:
                          type: integer
                          description: Objects to leave in place, no longer owned.
                          format: int64
                        unchanged:
                          type: integer
                          description: Objects that already match.
                          format: int64
                        unknown:
                          type: integer
                          description: Objects that could not be planned.
                          format: int64
                      required:
                        - create
                        - update
                        - replace
                        - delete
                        - release
                        - unchanged
                        - unknown
                      description: Counts by action. Never cut.
                    changes:
                      type: array
                      items:
                        type: object
                        properties:
                          apiVersion:
                            type: string
                            description: The object's API version.
                          kind:
                            type: string
                            description: The object's kind.
                          namespace:
                            description: The object's namespace, if it has one.
                            type: string
                          name:
                            type: string
                            description: The object's name.
                          action:
                            type: string
                            enum:
                              - Create
                              - Update
                              - Replace
                              - Delete
                              - Release
                              - Unknown
                            description: >-
                              Release leaves the object in place and removes our marks. Unknown means that it could not
                              be planned.
                          schemaSource:
                            type: string
                            enum:
                              - CRD
                              - OpenAPI
                              - Bundle
                              - None
                            description: Where the object's schema came from.
                          fields:
                            type: array
                            items:
                              type: object
                              properties:
                                path:
                                  type: string
                                  description: The field, in the syntax that spec.ignore takes.
                                before:
                                  x-kubernetes-preserve-unknown-fields: true
                                  nullable: true
                                  description: The live value; absent for a new field.
                                after:
                                  x-kubernetes-preserve-unknown-fields: true
                                  nullable: true
                                  description: The predicted value; absent for a removed field.
                              required:
                                - path
                            description: The fields that change. Secret values read (sensitive).
                          notes:
                            type: array
                            items:
                              type: string
                            description: What the plan could not check, or the reader should know.
                        required:
                          - apiVersion
                          - kind
                          - name
                          - action
                          - schemaSource
                          - fields
                          - notes
                      description: One item for each object that is not unchanged.
                    notes:
                      description: What the reader should know about the plan as a whole.
                      type: array
                      items:
                        type: string
                    truncated:
                      type: boolean
                      description: Whether changes were cut to fit. `kubectl bundle plan NAME` prints them whole.
                  required:
                    - summary
                    - changes
                    - truncated
                lastApply:
                  description: The last plan that was carried out.
                  type: object
                  properties:
                    id:
                      description: The value for spec.approvedPlan. Absent when there is nothing to do.
                      type: string
                    summary:
                      type: object
                      properties:
                        create:
                          type: integer
                          description: Objects to create.
                          format: int64
                        update:
                          type: integer
                          description: Objects to update.
                          format: int64
                        replace:
                          type: integer
                          description: Objects to delete and create again.
                          format: int64
                        delete:
                          type: integer
                          description: Objects to delete.
                          format: int64
                        release:
                          type: integer
                          description: Objects to leave in place, no longer owned.
                          format: int64
                        unchanged:
                          type: integer
                          description: Objects that already match.
                          format: int64
                        unknown:
                          type: integer
                          description: Objects that could not be planned.
                          format: int64
                      required:
                        - create
                        - update
                        - replace
                        - delete
                        - release
                        - unchanged
                        - unknown
                      description: Counts by action. Never cut.
                    changes:
                      type: array
                      items:
                        type: object
                        properties:
                          apiVersion:
                            type: string
                            description: The object's API version.
                          kind:
                            type: string
                            description: The object's kind.
                          namespace:
                            description: The object's namespace, if it has one.
                            type: string
                          name:
                            type: string
                            description: The object's name.
                          action:
                            type: string
                            enum:
                              - Create
                              - Update
                              - Replace
                              - Delete
                              - Release
                              - Unknown
                            description: >-
                              Release leaves the object in place and removes our marks. Unknown means that it could not
                              be planned.
                          schemaSource:
                            type: string
                            enum:
                              - CRD
                              - OpenAPI
                              - Bundle
                              - None
                            description: Where the object's schema came from.
                          fields:
                            type: array
                            items:
                              type: object
                              properties:
                                path:
                                  type: string
                                  description: The field, in the syntax that spec.ignore takes.
                                before:
                                  x-kubernetes-preserve-unknown-fields: true
                                  nullable: true
                                  description: The live value; absent for a new field.
                                after:
                                  x-kubernetes-preserve-unknown-fields: true
                                  nullable: true
                                  description: The predicted value; absent for a removed field.
                              required:
                                - path
                            description: The fields that change. Secret values read (sensitive).
                          notes:
                            type: array
                            items:
                              type: string
                            description: What the plan could not check, or the reader should know.
                        required:
                          - apiVersion
                          - kind
                          - name
                          - action
                          - schemaSource
                          - fields
                          - notes
                      description: One item for each object that is not unchanged.
                    notes:
                      description: What the reader should know about the plan as a whole.
                      type: array
                      items:
                        type: string
                    truncated:
                      type: boolean
                      description: Whether changes were cut to fit. `kubectl bundle plan NAME` prints them whole.
                    time:
                      type: string
                      format: date-time
                      description: When it was carried out.
                    revision:
                      description: The revision that it came from.
                      type: string
                  required:
                    - summary
                    - changes
                    - truncated
                    - time
                approval:
                  description: An approved plan that is partly carried out.
                  type: object
                  properties:
                    id:
                      type: string
                      description: The approved plan.
                    steps:
                      type: string
                      description: Digests of its steps that are not done yet.
                  required:
                    - id
                    - steps
                missingPermissions:
                  description: What the bundle's identity lacks to apply the plan.
                  type: array
                  items:
                    type: object
                    properties:
                      verb:
                        type: string
                        description: The verb.
                      group:
                        type: string
                        description: The API group; empty for the core group.
                      resource:
                        type: string
                        description: The resource, with any subresource after a slash; or a non-resource URL.
                      namespace:
                        type: string
                        description: The namespace; empty for the whole cluster.
                      name:
                        type: string
                        description: The object; empty for every object of the resource.
                    required:
                      - verb
                      - group
                      - resource
                      - namespace
                      - name
                inventory:
                  description: The objects that the bundle owns. Nothing else is deleted.
                  type: array
                  items:
                    type: object
                    properties:
                      apiVersion:
                        type: string
                        description: The version at which these objects were last declared.
                      kind:
                        type: string
                        description: Their kind.
                      namespace:
                        description: Their namespace, if they have one.
                        type: string
                      wave:
                        description: Their wave, unless it is 0.
                        type: integer
                        format: int32
                      prune:
                        description: Their prune option, where an entry or annotation set it.
                        type: string
                        enum:
                          - Safe
                          - All
                          - None
                      recovered:
                        description: Found by their marks alone, so deleting them needs approval.
                        type: boolean
                      objects:
                        type: array
                        items:
                          type: string
                        description: '"UID RECEIPT NAME" for each object, with "-" for a part not known yet.'
                    required:
                      - apiVersion
                      - kind
                      - objects
