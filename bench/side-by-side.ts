import { APPLIERS, PLANNERS, type Tool } from "./peers.ts";
import { Rig, type Sample } from "./rig.ts";
import { LONG_RUN_SECONDS, median, repeat, table } from "./table.ts";
import { apps } from "./workload.ts";

const OBJECTS = 1000;

export interface Settings {
  runs: number;
  /** Which tools to run. */
  tools: RegExp;
}

/** A first apply, one changed object, and a plan: we and the peers on one control plane. */
export async function sideBySide(roundTripMs: number, { runs, tools }: Settings): Promise<void> {
  const rig = await Rig.start(roundTripMs);
  const chosen = (all: Record<string, Tool>): [string, Tool][] =>
    Object.entries(all).filter(([name]) => tools.test(name));
  const [first, changed] = [new Map<string, Sample[]>(), new Map<string, Sample[]>()];

  // The tools take turns, so that a slow minute hits them alike. The first turn warms every cache.
  for (let run = -1; run < runs; run++) {
    for (const [name, apply] of chosen(APPLIERS)) {
      if ([first, changed].some((results) => median(results.get(name) ?? []).seconds > LONG_RUN_SECONDS)) continue;
      const namespace = await rig.tenant();
      for (const [release, results] of [first, changed].entries()) {
        const sample = await apply(rig, namespace, apps(namespace, run < 0 ? 25 : OBJECTS, { release }));
        if (run >= 0) results.set(name, [...(results.get(name) ?? []), sample]);
      }
      // Each Service makes the next one dearer: the server counts all addresses whenever it hands one out.
      await rig.clear(namespace);
    }
  }
  const distance = roundTripMs === 0 ? "loopback" : `${roundTripMs} ms`;
  compare(
    `First apply, ${distance}`,
    [...first].map(([name, samples]) => [name, median(samples)]),
  );
  compare(
    `One object changed, ${distance}`,
    [...changed].map(([name, samples]) => [name, median(samples)]),
  );

  const namespace = await rig.tenant();
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items: apps(namespace, OBJECTS) });
  await rig.cluster.kubectl(["apply", "--server-side", "-f", "-"], { input });
  const plans: [string, Sample][] = [];
  for (const [name, plan] of chosen(PLANNERS)) {
    plans.push([name, await repeat(runs, () => plan(rig, namespace, apps(namespace, OBJECTS, { release: 1 })))]);
  }
  compare(`Plan, ${distance}`, plans);
  await rig.stop();
}

function compare(title: string, results: [string, Sample][]): void {
  const row = table(title, "Times ours");
  const ours = results[0]?.[1].seconds ?? NaN;
  for (const [name, sample] of results) row(name, sample, (sample.seconds / ours).toFixed(1));
}
