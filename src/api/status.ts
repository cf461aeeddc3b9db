import * as z from "zod";
import type { Json } from "./json.ts";
import { OPTION_VALUES } from "./names.ts";

const anyValue = (description: string): z.ZodType<Json> =>
  z.custom<Json>().meta({ "x-kubernetes-preserve-unknown-fields": true, nullable: true, description });

const condition = z.object({
  type: z
    .enum([
      "Ready",
      "SourceReady",
      "SchemaResolved",
      "Planned",
      "Permitted",
      "Synced",
      "Healthy",
      "Reconciling",
      "Stalled",
    ])
    .describe("What the condition is about."),
  status: z.enum(["True", "False", "Unknown"]).describe("Whether it holds."),
  reason: z.string().describe("Why, in one word."),
  message: z.string().describe("Which object, what is wrong and what to do."),
  observedGeneration: z.int().describe("The generation of the spec that this is about."),
  lastTransitionTime: z.string().meta({ format: "date-time", description: "When the status last changed." }),
});

const fieldChange = z.object({
  path: z.string().describe("The field, in the syntax that spec.ignore takes."),
  before: anyValue("The live value; absent for a new field.").optional(),
  after: anyValue("The predicted value; absent for a removed field.").optional(),
});

const change = z.object({
  apiVersion: z.string().describe("The object's API version."),
  kind: z.string().describe("The object's kind."),
  namespace: z.string().optional().describe("The object's namespace, if it has one."),
  name: z.string().describe("The object's name."),
  action: z
    .enum(["Create", "Update", "Replace", "Delete", "Release", "Unknown"])
    .describe("Release leaves the object in place and removes our marks. Unknown means that it could not be planned."),
  schemaSource: z.enum(["CRD", "OpenAPI", "Bundle", "None"]).describe("Where the object's schema came from."),
  fields: z.array(fieldChange).describe("The fields that change. Secret values read (sensitive)."),
  notes: z.array(z.string()).describe("What the plan could not check, or the reader should know."),
});

const count = (what: string): z.ZodInt => z.int().describe(`Objects ${what}.`);

const plan = z.object({
  id: z.string().optional().describe("The value for spec.approvedPlan. Absent when there is nothing to do."),
  summary: z
    .object({
      create: count("to create"),
      update: count("to update"),
      replace: count("to delete and create again"),
      delete: count("to delete"),
      release: count("to leave in place, no longer owned"),
      unchanged: count("that already match"),
      unknown: count("that could not be planned"),
    })
    .describe("Counts by action. Never cut."),
  changes: z.array(change).describe("One item for each object that is not unchanged."),
  notes: z.array(z.string()).optional().describe("What the reader should know about the plan as a whole."),
  truncated: z.boolean().describe("Whether changes were cut to fit. `kubectl bundle plan NAME` prints them whole."),
});

const permission = z.object({
  verb: z.string().describe("The verb."),
  group: z.string().describe("The API group; empty for the core group."),
  resource: z.string().describe("The resource, with any subresource after a slash; or a non-resource URL."),
  namespace: z.string().describe("The namespace; empty for the whole cluster."),
  name: z.string().describe("The object; empty for every object of the resource."),
});

const inventoryGroup = z.object({
  apiVersion: z.string().describe("The version at which these objects were last declared."),
  kind: z.string().describe("Their kind."),
  namespace: z.string().optional().describe("Their namespace, if they have one."),
  wave: z.int().optional().describe("Their wave, unless it is 0."),
  prune: z.enum(OPTION_VALUES.prune).optional().describe("Their prune option, where an entry or annotation set it."),
  recovered: z.boolean().optional().describe("Found by their marks alone, so deleting them needs approval."),
  objects: z.array(z.string()).describe('"UID RECEIPT NAME" for each object, with "-" for a part not known yet.'),
});

export const bundleStatus = z.object({
  observedGeneration: z.int().optional().describe("The generation of the spec that this status is about."),
  lastHandledRequest: z.string().optional().describe("The last requested-at annotation that was acted on."),
  revision: z.string().optional().describe("What the remote sources resolved to."),
  conditions: z
    .array(condition)
    .optional()
    .meta({
      "x-kubernetes-list-type": "map",
      "x-kubernetes-list-map-keys": ["type"],
      description: "Ready sums up the others, which follow the steps from source to health.",
    }),
  plan: plan.optional().describe("What is still to do. It has no changes once the cluster matches."),
  lastApply: plan
    .extend({
      time: z.string().meta({ format: "date-time", description: "When it was carried out." }),
      revision: z.string().optional().describe("The revision that it came from."),
    })
    .optional()
    .describe("The last plan that was carried out."),
  approval: z
    .object({
      id: z.string().describe("The approved plan."),
      steps: z.string().describe("Digests of its steps that are not done yet."),
    })
    .optional()
    .describe("An approved plan that is partly carried out."),
  missingPermissions: z.array(permission).optional().describe("What the bundle's identity lacks to apply the plan."),
  inventory: z.array(inventoryGroup).optional().describe("The objects that the bundle owns. Nothing else is deleted."),
});

export type BundleStatus = z.output<typeof bundleStatus>;
export type Condition = z.output<typeof condition>;
export type PlanReport = z.output<typeof plan>;
export type Change = z.output<typeof change>;
export type FieldChange = z.output<typeof fieldChange>;
export type Permission = z.output<typeof permission>;
export type InventoryGroup = z.output<typeof inventoryGroup>;
