import { hash } from "node:crypto";
import { canonicalJson, type Json } from "../api/json.ts";

/** A short hash. Receipts, labels and approvals store these, so the algorithm is part of the stored format. */
export function digest(value: Json, length = 12): string {
  return hash("sha256", canonicalJson(value)).slice(0, length);
}
