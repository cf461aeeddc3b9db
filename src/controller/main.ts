import { inspect } from "node:util";
import { setFlagsFromString } from "node:v8";
import { messageOf } from "../api/problem.ts";
import { parseFlags } from "./flags.ts";
import { createLog } from "./log.ts";
import { Manager } from "./manager.ts";

// V8 would let the heap grow to four times what is in use before it collects, and a Pod is sized by its peak.
setFlagsFromString("--heap-growing-percent=50");

const flags = parseFlags(process.argv);
const log = createLog(flags);

function die(message: string, fields?: object): never {
  log.error(message, fields);
  process.exit(1);
}

// Node would print these in a form of its own, which a log collector cannot read.
process.on("uncaughtException", (error: unknown, origin) =>
  die("crashed", { origin, error: error instanceof Error ? error.stack : inspect(error) }),
);
process.removeAllListeners("warning").on("warning", ({ name, message }) => log.warn(message, { origin: name }));

try {
  const manager = new Manager(flags, log, () => die("lost the Lease; exiting, so that no write follows"));
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => void manager.stop().then(() => process.exit(0)));
  await manager.start();
} catch (error) {
  die(messageOf(error));
}
