import * as z from "zod";
import type { JsonObject } from "./json.ts";
import { LIMITS, OPTION_VALUES } from "./names.ts";

/** Arbitrary JSON that the API server stores untouched. */
const freeForm = (description: string): z.ZodType<JsonObject> =>
  z
    .custom<JsonObject>((value) => typeof value === "object" && value !== null, "expected an object")
    .meta({ type: "object", "x-kubernetes-preserve-unknown-fields": true, description });

const name = z.string().min(1).max(253);
const objectName = name.regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/);
const duration = z.string().regex(/^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$/);
const secretRef = z.strictObject({ name: objectName.describe("A Secret in the bundle's namespace.") });

const sharedOptions = {
  applyStrategy: z
    .enum(OPTION_VALUES.applyStrategy)
    .optional()
    .describe("ServerSide (the default) uses server-side apply. ClientSide uses kubectl's three-way merge."),
  onConflict: z
    .enum(OPTION_VALUES.onConflict)
    .optional()
    .describe(
      "What to do when another manager changed a declared field. Reclaim (the default) takes back edits made by hand and reports the rest. Force takes all. Fail takes none.",
    ),
  prune: z
    .enum(OPTION_VALUES.prune)
    .optional()
    .describe(
      "What happens to an object that leaves the bundle. Safe (the default) deletes it, but leaves Namespaces, CRDs, volumes, claims and bundles in place. All deletes those too. None deletes nothing.",
    ),
  replace: z
    .enum(OPTION_VALUES.replace)
    .optional()
    .describe(
      "What a change to an immutable field does. Never (the default) blocks the plan. IfImmutable deletes the object and creates it again.",
    ),
  defaultNamespace: objectName
    .optional()
    .describe("The namespace of namespaced objects that name none. The default is the bundle's."),
};

const helmRelease = {
  releaseName: objectName.optional().describe("The chart's .Release.Name. The default is the bundle's name."),
  values: freeForm("Values that override the chart's own.").optional(),
};

const gitSource = z.strictObject({
  url: z.string().min(1).describe("An https:// or ssh:// URL, or user@host:path."),
  ref: z
    .string()
    .optional()
    .describe("A branch, tag, full commit hash or semver range. The default is the repository's default branch."),
  path: z
    .string()
    .optional()
    .describe("A file, a kustomization, a chart or a folder of manifests. The default is the repository's root."),
  secretRef: secretRef
    .optional()
    .describe("Credentials: username and password, bearerToken, or identity and known_hosts; and ca.crt."),
  ...helmRelease,
});

const urlSource = z.strictObject({
  url: z.string().min(1).describe("An https:// URL of a YAML or JSON file."),
  sha256: z
    .string()
    .regex(/^[0-9a-fA-F]{64}$/)
    .optional()
    .describe("The file's checksum. A file that differs is refused."),
});

const helmSource = z.strictObject({
  repository: z.string().min(1).describe("An https:// chart repository or an oci:// registry path."),
  chart: name.describe("The chart's name."),
  version: z.string().optional().describe("A version or a semver range. The default is the newest release."),
  secretRef: secretRef.optional().describe("Credentials: username and password; and ca.crt."),
  ...helmRelease,
});

const SOURCE_KEYS = ["object", "yaml", "git", "url", "helm"] as const;
const ONE_SOURCE = `an entry needs exactly one of ${SOURCE_KEYS.join(", ")}`;
const SOURCE_COUNT = SOURCE_KEYS.map((key) => `(has(self.${key}) ? 1 : 0)`).join(" + ");
// The server checks every entry at every write, of the status too, and each `has` is dear. Most need only this one.
const BARE_OBJECT = "dyn(self).size() == 1 && has(self.object)";

const entry = z
  .strictObject({
    object: freeForm("One Kubernetes object.").optional(),
    yaml: z.string().optional().describe("One or more YAML documents."),
    git: gitSource.optional().describe("Manifests, a kustomization or a chart in a Git repository."),
    url: urlSource.optional().describe("A file to download."),
    helm: helmSource.optional().describe("A chart from a repository or an OCI registry."),
    ...sharedOptions,
    wave: z.int32().optional().describe("A wave is applied once all lower waves are healthy. The default is 0."),
    isCRD: z
      .boolean()
      .optional()
      .describe(
        "Whether a CRD defines these objects' kinds. True insists on reading the CRD, false uses OpenAPI only, and unset takes whichever is available.",
      ),
  })
  .refine((value) => SOURCE_KEYS.filter((key) => value[key] !== undefined).length === 1, ONE_SOURCE)
  .meta({ "x-kubernetes-validations": [{ rule: `(${BARE_OBJECT}) || ${SOURCE_COUNT} == 1`, message: ONE_SOURCE }] });

const ignoreRule = z.strictObject({
  group: z.string().optional().describe("The API group to match. Unset matches any."),
  kind: z.string().optional().describe("The kind to match. Unset matches any."),
  namespace: z.string().optional().describe("The namespace to match. Unset matches any."),
  name: z.string().optional().describe("The name to match. Unset matches any."),
  paths: z
    .array(z.string().min(1))
    .min(1)
    .describe("Field paths as plans print them, such as spec.replicas. [*] matches every item of a list."),
});

export const bundleSpec = z.strictObject({
  serviceAccountName: objectName
    .optional()
    .describe(
      "The ServiceAccount, in the bundle's namespace, that makes every request for this bundle. The default is the controller's --default-service-account.",
    ),
  kubeConfig: z
    .strictObject({
      secretRef: secretRef
        .extend({ key: name.default("value").describe("The key that holds the kubeconfig.") })
        .describe("Where the kubeconfig is. It must carry its credentials inline."),
    })
    .optional()
    .describe("Another cluster to apply to."),
  mode: z
    .enum(["Apply", "Approve", "Plan"])
    .default("Apply")
    .describe("Apply carries out each plan. Approve waits for approvedPlan. Plan only reports."),
  approvedPlan: z.string().optional().describe("The status.plan.id that may be carried out, once."),
  planStrategy: z
    .enum(["Local", "Server"])
    .default("Local")
    .describe("Local needs only read access. Server also dry-runs the changes, where that is allowed."),
  deletionPolicy: z
    .enum(["Delete", "Orphan"])
    .default("Delete")
    .describe("What deleting the bundle does to its objects."),
  massDeletePercent: z
    .int32()
    .min(0)
    .max(100)
    .default(50)
    .describe(
      "A plan that deletes more than 10 objects and more than this share of them waits for approval. 100 turns the hold off.",
    ),
  wait: z.boolean().default(false).describe("Whether Ready also needs every object to be healthy."),
  timeout: duration.default("5m").describe("How long an object may take to become healthy."),
  interval: duration
    .default("1m")
    .describe("How often sources are polled, and objects too where watching them is forbidden."),
  suspend: z.boolean().default(false).describe("Stops all fetching, planning and applying."),
  dependsOn: z
    .array(z.strictObject({ name: objectName.describe("A bundle in the same namespace.") }))
    .optional()
    .describe("Bundles that must be Ready before this one is applied."),
  ignore: z
    .array(ignoreRule)
    .optional()
    .describe("Fields that are set when an object is created, and then left to others."),
  decryption: z
    .strictObject({ secretRef: secretRef.describe("Holds age identities, under keys that end in .agekey.") })
    .optional()
    .describe("Keys for files encrypted with SOPS."),
  ...sharedOptions,
  manifests: z
    .array(entry)
    .max(LIMITS.objects)
    .describe("Where the objects come from. Each entry has exactly one source, and any options."),
});

export type BundleSpec = z.output<typeof bundleSpec>;
export type Entry = z.output<typeof entry>;
export type GitSource = z.output<typeof gitSource>;
export type UrlSource = z.output<typeof urlSource>;
export type HelmSource = z.output<typeof helmSource>;
