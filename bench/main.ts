import { cpus, totalmem } from "node:os";
import { delimiter, join } from "node:path";
import { parseArgs } from "node:util";
import { upgradesIn } from "../e2e/differential/objects.ts";
import { ROOT } from "../e2e/support/tools.ts";
import { features, scaling, sources } from "./features.ts";
import { bareFleet, fleet } from "./fleet.ts";
import { sideBySide } from "./side-by-side.ts";
import { upgrades } from "./upgrades.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    runs: { type: "string", default: "5" },
    tools: { type: "string", default: "." },
    projects: { type: "string" },
  },
});
const { projects } = values;
const settings = { runs: Number(values.runs), tools: new RegExp(values.tools) };

const SUITES: Record<string, () => Promise<void>> = {
  loopback: () => sideBySide(0, settings),
  distant: () => sideBySide(20, settings),
  "small-fleet": () => fleet(100, 1),
  fleet: () => fleet(1000),
  "bare-fleet": () => bareFleet(1000, { guarded: false }),
  "guarded-fleet": () => bareFleet(1000, { guarded: true }),
  scaling: () => scaling(settings.runs),
  features: () => features(settings.runs),
  sources,
  ...(projects !== undefined && { upgrades: () => upgrades(upgradesIn(projects), settings.runs) }),
};

process.env.PATH = `${join(ROOT, ".tools/peers/bin")}${delimiter}${process.env.PATH}`;
console.log(
  `${cpus().length} × ${cpus()[0]?.model}, ${(totalmem() / 2 ** 30).toFixed(0)} GiB, Node.js ${process.version}`,
);
for (const name of positionals.length > 0 ? positionals : Object.keys(SUITES)) {
  const suite = SUITES[name];
  if (!suite) throw new Error(`no suite "${name}"; there are ${Object.keys(SUITES).join(", ")}`);
  await suite();
}
process.exit(0);
