import { join } from "node:path";
import pMap from "p-map";
import { output } from "../e2e/support/process.ts";
import { ROOT } from "../e2e/support/tools.ts";
import type { KubeObject } from "../src/api/object.ts";
import { chartFiles, folderOf, kustomizationFiles, toYaml, yamlFile } from "./files.ts";
import { inline, type Rig, type Sample } from "./rig.ts";

/** Brings a namespace to these objects, or previews doing so. Preparing the input is not timed. */
export type Tool = (rig: Rig, namespace: string, objects: KubeObject[]) => Promise<Sample>;

const CHANGES = { codes: [1] };

export const APPLIERS: Record<string, Tool> = {
  "manifest-bundle": (rig, namespace, objects) => rig.measure(() => rig.sync(namespace, "apps", inline(objects))),
  "manifest-bundle, from one yaml entry": (rig, namespace, objects) => {
    const manifests = [{ yaml: toYaml(objects) }];
    return rig.measure(() => rig.sync(namespace, "apps", { manifests }));
  },
  "kubectl apply --server-side": (rig, _, objects) =>
    rig.command("kubectl", ["apply", "--server-side", "-f", yamlFile(objects)]),
  "kubectl apply": (rig, _, objects) => rig.command("kubectl", ["apply", "-f", yamlFile(objects)]),
  "helm upgrade --install": (rig, namespace, objects) =>
    rig.command("helm", ["upgrade", "--install", "apps", folderOf(chartFiles(objects)), "--namespace", namespace]),
  "the bare requests, 32 at a time": (rig, _, objects) =>
    rig.measure(() => pMap(objects, (object) => rig.applyBare(object), { concurrency: 32 })),
};

/** Each previews one changed image, on objects that `kubectl apply --server-side` installed. */
export const PLANNERS: Record<string, Tool> = {
  "kubectl bundle plan": (rig, _, objects) => rig.cli(["plan", "-f", yamlFile(objects)], CHANGES),
  "kubectl diff --server-side": (rig, _, objects) =>
    rig.command("kubectl", ["diff", "--server-side", "-f", yamlFile(objects)], CHANGES),
  "flux diff kustomization": fluxDiff,
  "terraform plan": terraformPlan,
};

async function fluxDiff(rig: Rig, namespace: string, objects: KubeObject[]): Promise<Sample> {
  // It needs its resource in the cluster, though not its controller.
  const input = await output("flux", ["install", "--export", "--components=kustomize-controller"]);
  await rig.cluster.kubectl(["apply", "--server-side", "-f", "-"], { input });

  const kustomization = {
    apiVersion: "kustomize.toolkit.fluxcd.io/v1",
    kind: "Kustomization",
    metadata: { name: "apps", namespace },
    spec: { interval: "1m", prune: false, sourceRef: { kind: "GitRepository", name: "apps" } },
  };
  await rig.cluster.apply(kustomization);
  const files = ["--path", folderOf(kustomizationFiles(objects)), "--kustomization-file", yamlFile([kustomization])];
  return rig.command(
    "flux",
    ["diff", "kustomization", "apps", "-n", namespace, "--progress-bar=false", ...files],
    CHANGES,
  );
}

const TERRAFORM = `
terraform {
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}
resource "kubernetes_manifest" "all" {
  for_each = { for object in jsondecode(file("all.json")) : "\${object.kind}/\${object.metadata.name}" => object }
  manifest = each.value
}
`;

/** With no state it plans to create everything, which spares it the refresh: its best case. */
async function terraformPlan(rig: Rig, _: string, objects: KubeObject[]): Promise<Sample> {
  const cwd = folderOf({ "main.tf": TERRAFORM, "all.json": JSON.stringify(objects) });
  const env = { KUBE_CONFIG_PATH: rig.kubeconfig, CHECKPOINT_DISABLE: "1" };
  const providers = join(ROOT, ".tools/peers/plugins");
  await rig.command("terraform", ["init", `-plugin-dir=${providers}`], { cwd, env });
  return rig.command("terraform", ["plan", "-input=false"], { cwd, env });
}
