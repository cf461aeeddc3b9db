import { EventEmitter, on } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { allow, Cluster, ref } from "../e2e/support/cluster.ts";
import { built, install, startController, type Controller } from "../e2e/support/controller.ts";
import { eventually } from "../e2e/support/eventually.ts";
import { freePort, run, startDaemon, tempDir, untilUp, type Daemon, type RunOptions } from "../e2e/support/process.ts";
import { ROOT } from "../e2e/support/tools.ts";
import { bundleKey, conditionOf, type ManifestBundle } from "../src/api/bundle.ts";
import { API_VERSION, KIND } from "../src/api/names.ts";
import type { KubeObject } from "../src/api/object.ts";
import type { Client } from "../src/kube/client.ts";
import { Connection } from "../src/kube/connection.ts";
import { Informer } from "../src/kube/informer.ts";
import { findKubeConfig } from "../src/kube/kubeconfig.ts";
import { BUNDLES, objectPath } from "../src/kube/resource.ts";

export interface Sample {
  seconds: number;
  requests: number;
  /** Writes to anything but a bundle or an Event. */
  writes: number;
  peakMiB: number;
}

type CommandOptions = RunOptions & { codes?: (number | null)[] };

const READY_TIMEOUT_MS = 300_000;
/** For five seconds after a CRD is established, the server delays each create of its kind by two. */
const NEW_CRD_MS = 6000;
const RECEIVER_SECRET = "bench";

/** One control plane, reached across a given round trip by the controller, the CLI, the peers and whoever writes bundles. */
export class Rig {
  readonly cluster = new Cluster();
  /** An administrator's, for the programs that are measured. */
  kubeconfig = "";
  /** The same administrator. */
  user!: Client;
  controller!: Controller;

  #controllerKubeconfig = "";
  #receiver = "";
  #relay: Daemon | undefined;
  #informer!: Informer;
  readonly #bundleEvents = new EventEmitter().setMaxListeners(0);
  readonly #cache = tempDir();

  static async start(roundTripMs = 0): Promise<Rig> {
    const rig = new Rig();
    await rig.#start(roundTripMs);
    return rig;
  }

  async #start(roundTripMs: number): Promise<void> {
    const { plane } = await this.cluster.start();
    let { server } = plane;
    if (roundTripMs > 0) {
      const port = await freePort();
      const args = ["--import=tsx", join(ROOT, "bench/relay.ts"), `${port}`, new URL(server).port, `${roundTripMs}`];
      const relay = (this.#relay = startDaemon(process.execPath, args));
      await untilUp("the relay", relay, () => relay.logs().includes("listening"));
      server = `https://127.0.0.1:${port}`;
    }
    const { token } = await this.cluster.account("default", "bench", { clusterRules: allow("*", "*.*") });
    this.kubeconfig = plane.writeKubeconfig({ token, server });
    this.user = new Connection(findKubeConfig({ kubeconfig: this.kubeconfig })).client();
    this.#controllerKubeconfig = plane.writeKubeconfig({ token: (await install(this.cluster)).token, server });
    await Promise.all([this.restartController(), sleep(NEW_CRD_MS)]);
    await new Promise<void>((onSynced) => {
      const onChange = (bundle: KubeObject | undefined): void => {
        if (bundle) this.#bundleEvents.emit("bundle", bundle);
      };
      this.#informer = new Informer({
        client: this.cluster.admin,
        resource: BUNDLES,
        namespace: "",
        onChange,
        onSynced,
        onError: console.error,
      });
    });
  }

  async restartController(whileDown?: () => Promise<unknown>): Promise<void> {
    await (this.controller as Controller | undefined)?.stop();
    await whileDown?.();
    this.#receiver = `127.0.0.1:${await freePort()}`;
    const args = ["--allow-loopback", `--receiver-bind-address=${this.#receiver}`];
    const env = { MANIFEST_BUNDLE_RECEIVER_SECRET: RECEIVER_SECRET, NODE_OPTIONS: process.env.CONTROLLER_NODE_OPTIONS };
    this.controller = await startController(this.cluster, { kubeconfig: this.#controllerKubeconfig, args, env });
  }

  async stop(): Promise<void> {
    this.#informer.stop();
    await Promise.all([this.controller.stop(), this.#relay?.kill()]);
    await this.cluster.stop();
  }

  /** A fresh namespace whose default account may do anything in it. */
  async tenant(): Promise<string> {
    const namespace = await this.cluster.freshNamespace("bench");
    await this.cluster.grant({ namespace, name: "default" }, { rules: allow("*", "*.*") });
    return namespace;
  }

  /** Deletes a namespace, and waits until it is gone. */
  async clear(name: string): Promise<void> {
    const namespace = ref("v1", "Namespace", name);
    await this.cluster.delete(namespace);
    await eventually(async () => !(await this.cluster.find(namespace)), { timeoutMs: READY_TIMEOUT_MS });
  }

  /** Creates or replaces a bundle with one request, and waits until that generation is Ready. */
  async sync(namespace: string, name: string, spec: object): Promise<void> {
    await this.ready(namespace, name, await this.write(namespace, name, spec));
  }

  ready(namespace: string, name: string, generation = 0): Promise<void> {
    return this.until(namespace, name, (bundle) => isReady(bundle) && (bundle.metadata.generation ?? 0) >= generation);
  }

  /** Tells the controller of a commit, as GitLab would. */
  async push(url: string): Promise<void> {
    const headers = {
      "X-Gitlab-Event": "Push Hook",
      "X-Gitlab-Token": RECEIVER_SECRET,
      "Content-Type": "application/json",
    };
    const body = JSON.stringify({ project: { git_http_url: url } });
    const response = await fetch(`http://${this.#receiver}/`, { method: "POST", headers, body });
    if (!response.ok) throw new Error(`the receiver answered: ${await response.text()}`);
  }

  async write(namespace: string, name: string, spec: object): Promise<number | undefined> {
    const known = this.#informer.get(namespace, name);
    const body = { ...(known ?? ref(API_VERSION, KIND, name, namespace)), spec, status: undefined };
    const options = { body, metadataOnly: true };
    const written = await (known
      ? this.user.request<KubeObject>("PUT", objectPath(BUNDLES, namespace, name), options)
      : this.user.create(BUNDLES, namespace, body, options));
    return written.metadata.generation;
  }

  /** The one request that no tool can do without. */
  async applyBare(object: KubeObject): Promise<void> {
    const { namespace = "", name } = object.metadata;
    const options = { query: { fieldManager: "bench" } };
    await this.user.patch(await this.cluster.resource(object), { namespace, name }, "apply", object, options);
  }

  async until(namespace: string, name: string, check: (bundle: ManifestBundle) => boolean): Promise<void> {
    const current = (): ManifestBundle | undefined => this.#informer.get(namespace, name) as ManifestBundle | undefined;
    const known = current();
    if (known && check(known)) return;
    try {
      for await (const [bundle] of on(this.#bundleEvents, "bundle", {
        signal: AbortSignal.timeout(READY_TIMEOUT_MS),
      }) as AsyncIterable<[ManifestBundle]>) {
        if (bundleKey(bundle) === `${namespace}/${name}` && check(bundle)) return;
      }
    } catch (cause) {
      throw new Error(`${namespace}/${name} is stuck: ${conditionOf(current()?.status, "Ready")?.message}`, { cause });
    }
  }

  /** Times work that the controller does. Its peak memory is that of its whole life so far. */
  async measure(work: () => Promise<unknown>): Promise<Sample> {
    const requests = await this.cluster.audit();
    const started = performance.now();
    await work();
    const seconds = (performance.now() - started) / 1000;
    const sent = await requests();
    const writes = sent.filter(
      ({ write, dryRun, resource }) => write && !dryRun && !/^(manifestbundles|events)/.test(resource),
    );
    const peakKiB = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${this.controller.pid}/status`, "utf8"))?.[1];
    return { seconds, requests: sent.length, writes: writes.length, peakMiB: Number(peakKiB) / 1024 };
  }

  /** Times a whole process, which must exit with one of the expected codes. */
  async command(program: string, args: string[], { codes = [0], ...options }: CommandOptions = {}): Promise<Sample> {
    const report = join(tempDir(), "peak");
    const env = { KUBECONFIG: this.kubeconfig, KUBECACHEDIR: this.#cache, XDG_CACHE_HOME: this.#cache, ...options.env };
    const sample = await this.measure(async () => {
      const result = await run("time", ["--quiet", "--format=%M", `--output=${report}`, program, ...args], {
        ...options,
        env,
      });
      if (!codes.includes(result.code))
        throw new Error(
          `${program} ${args.join(" ")} exited with ${result.code}:\n${result.stderr}${result.stdout.slice(-2000)}`,
        );
    });
    return { ...sample, peakMiB: Number(readFileSync(report, "utf8")) / 1024 };
  }

  async cli(args: string[], options?: CommandOptions): Promise<Sample> {
    return this.command(process.execPath, [await built("kubectl-bundle"), ...args], options);
  }
}

export function isReady({ metadata, status }: ManifestBundle): boolean {
  return status?.observedGeneration === metadata.generation && conditionOf(status, "Ready")?.status === "True";
}

export function inline(objects: KubeObject[], spec: object = {}): object {
  return { ...spec, manifests: objects.map((object) => ({ object })) };
}
