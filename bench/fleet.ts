import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { ref } from "../e2e/support/cluster.ts";
import { eventually } from "../e2e/support/eventually.ts";
import { FINALIZER } from "../src/api/names.ts";
import { refOf, type KubeObject } from "../src/api/object.ts";
import type { BundleStatus } from "../src/api/status.ts";
import { Informer } from "../src/kube/informer.ts";
import { BUNDLES, objectPath } from "../src/kube/resource.ts";
import { encodeInventory } from "../src/plan/inventory.ts";
import { inline, Rig } from "./rig.ts";
import { percentile, table } from "./table.ts";
import { apps, OBJECTS_PER_APP } from "./workload.ts";

const BUNDLES_PER_TENANT = 10;
const REST_SECONDS = 70;
const DRIFT_EDITS = 100;
const CHEAPEST_PATCH = { headers: { "Content-Type": "application/merge-patch+json" }, metadataOnly: true };

interface Member {
  namespace: string;
  name: string;
}

const objectsOf = ({ namespace, name }: Member, release = 0): KubeObject[] =>
  apps(namespace, OBJECTS_PER_APP, { prefix: name, release });
const specOf = (member: Member, release = 0): object => inline(objectsOf(member, release));

async function membersOf(rig: Rig, size: number): Promise<Member[]> {
  const tenants = await pMap(Array.from({ length: size / BUNDLES_PER_TENANT }), () => rig.tenant(), { concurrency: 8 });
  return tenants.flatMap((namespace) =>
    Array.from({ length: BUNDLES_PER_TENANT }, (_, index) => ({ namespace, name: `b${index}` })),
  );
}

/**
 * The fleet with no controller, and nothing planned or watched. Unguarded, it is the least that any controller would
 * send. Guarded, each object is read first, and the finalizer and an inventory are stored before it is applied.
 */
export async function bareFleet(size: number, { guarded }: { guarded: boolean }): Promise<void> {
  const rig = await Rig.start();
  const { cluster, user } = rig;
  const members = await membersOf(rig, size);
  await rig.controller.stop();
  const serve = async (member: Member): Promise<void> => {
    const { namespace, name } = member;
    const objects = objectsOf(member);
    const merge = (subresource: string, body: object): Promise<unknown> =>
      user.request("PATCH", objectPath(BUNDLES, namespace, name) + subresource, { ...CHEAPEST_PATCH, body });
    const record = (status: BundleStatus): Promise<unknown> => merge("/status", { status });
    await rig.write(namespace, name, specOf(member));
    if (guarded) {
      await pMap(objects, async (object) => user.get(await cluster.resource(object), namespace, object.metadata.name));
      await merge("", { metadata: { finalizers: [FINALIZER] } });
      await record({ inventory: encodeInventory(objects.map((object) => ({ ref: refOf(object), wave: 0 }))) });
    }
    await pMap(objects, (object) => rig.applyBare(object));
    await record({ observedGeneration: 1 });
  };
  const started = performance.now();
  await pMap(members, serve, { concurrency: 16 });
  const seconds = ((performance.now() - started) / 1000).toFixed(2);
  console.log(`\n${size} bundles by the ${guarded ? "guarded" : "bare"} requests: ${seconds} s`);
  await rig.stop();
}

/** Many small bundles, ten to a namespace and account: the start, drift, rest and a restart. */
export async function fleet(size: number, restSeconds = REST_SECONDS): Promise<void> {
  const rig = await Rig.start();
  const members = await membersOf(rig, size);
  const row = table(`${size} bundles of five objects`, "Also");

  const start = await rig.measure(async () => {
    await pMap(members, (member) => rig.write(member.namespace, member.name, specOf(member)), { concurrency: 16 });
    for (const { namespace, name } of members) await rig.ready(namespace, name);
  });
  row("All Ready", start, "");

  await sleep(2000);
  const writesAtRest = await rig.cluster.audit();
  const rest = await rig.measure(() => sleep(restSeconds * 1000));
  row("At rest", rest, `${(await writesAtRest()).filter(({ write }) => write).length} writes of any kind`);

  const delays: number[] = [];
  const drift = await rig.measure(async () => delays.push(...(await driftDelays(rig, members))));
  row(
    `${delays.length} edits corrected`,
    drift,
    `p50 ${percentile(delays, 0.5).toFixed(0)} ms, p95 ${percentile(delays, 0.95).toFixed(0)} ms`,
  );

  // Last by name, so that only its priority can put it first.
  const late = members.toSorted((a, b) => a.namespace.localeCompare(b.namespace)).at(-1) as Member;
  let lateSeconds = 0;
  const restart = await rig.measure(async () => {
    const started = performance.now();
    await rig.restartController(() => rig.write(late.namespace, late.name, specOf(late, 1)));
    await rig.ready(late.namespace, late.name, 2);
    lateSeconds = (performance.now() - started) / 1000;
    await eventually(async () => {
      await sleep(500);
      return (
        Number(/reconcile_duration_seconds_count{result="ready"} (\d+)/.exec(await rig.controller.metrics())?.[1]) >=
        size
      );
    });
  });
  row("Restart, until all are checked", restart, `the one changed bundle Ready after ${lateSeconds.toFixed(1)} s`);
  await rig.stop();
}

/** Milliseconds from sending each edit to seeing it undone. */
async function driftDelays({ cluster }: Rig, members: Member[]): Promise<number[]> {
  const resource = await cluster.resource({ apiVersion: "v1", kind: "ConfigMap" });
  let onRestored = (): void => {};
  const informer = await new Promise<Informer>((resolve) => {
    const opened: Informer = new Informer({
      client: cluster.admin,
      resource,
      namespace: "",
      onChange: (_, previous) => JSON.stringify(previous?.data ?? null).includes("edited") && onRestored(),
      onSynced: () => resolve(opened),
      onError: console.error,
    });
  });
  const delays: number[] = [];
  for (const { namespace, name } of members.filter(
    (_, index) => index % Math.ceil(members.length / DRIFT_EDITS) === 0,
  )) {
    const restored = new Promise<void>((resolve) => (onRestored = resolve));
    const started = performance.now();
    await cluster.patch(
      ref("v1", "ConfigMap", `${name}-0`, namespace),
      { data: { REGION: "edited" } },
      { manager: "kubectl-edit" },
    );
    await restored;
    delays.push(performance.now() - started);
  }
  informer.stop();
  return delays;
}
