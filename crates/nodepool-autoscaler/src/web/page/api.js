// @ts-check
// The HTTP API. The token lives in this module's memory and nowhere else.

/**
 * @typedef {{action: string, reason: string, message: string, time?: string}} Decision
 * @typedef {{id: string, sizeGiB: number, iops?: number, throughputMiBps?: number, vpusPerGB?: number, modifying?: boolean}} Disk
 * @typedef {{name: string, node?: string, state: string, stoppedBy?: string, dataDisk?: Disk}} Machine
 * @typedef {{cpu?: string, memory?: string}} Resources
 * @typedef {{name: string, managed: boolean, ready: boolean, appPods: number, reserved?: Resources,
 *   allocatable?: Resources, blockedBy?: string}} PoolNode
 * @typedef {{lastDecision?: Decision, lastScale?: Decision, lastCheckTime?: string,
 *   cpuPercent: ?number, cpuTarget: number, cpuThreshold: number,
 *   memoryPercent: ?number, memoryTarget: number, memoryThreshold: number}} Autoscaler
 * @typedef {{autoscaler: Autoscaler, size?: number, readyNodes?: number, machines?: Machine[], nodes?: PoolNode[],
 *   power?: {state: string, nextStop?: string, nextStart?: string}, backoff?: {until: string, reason: string, message?: string},
 *   retainedDisks?: {id: string, sizeGiB: number}[], conditions?: {type: string, status: string, message: string}[]}} Status
 * @typedef {Record<string, string | number | boolean>} Settings
 * @typedef {{region?: string, nodeType: {instanceType: string, bootDiskGiB: number}, provider: Record<string, unknown>,
 *   tags?: Record<string, string>, dataDisk?: object}} Infrastructure
 * @typedef {{name: string, stopped?: boolean, dataDiskSizeGiB?: number}} NodeRequest
 * @typedef {{scaling: Settings, power?: {pin?: string, schedule?: Settings}, infrastructure: Infrastructure,
 *   stateful?: {autogrow?: Settings, nodes?: NodeRequest[]}}} Spec
 * @typedef {{name: string, spec: Spec, status: Status, measuredAt: ?string, belowThresholdsSeconds: ?number,
 *   windowElapsedSeconds: ?number, windowSeconds: ?number, canEdit: boolean}} Pool
 */

let token = "";

/** @param {string} value */
export function useToken(value) {
  token = value;
}

export class Refusal extends Error {
  /** @param {number} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {string} method @param {string[]} path below `node-pools` @param {object} [body] @returns {Promise<any>} */
export async function call(method, path, body) {
  const response = await fetch(["api/v1/node-pools", ...path.map(encodeURIComponent)].join("/"), {
    method,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    credentials: "same-origin",
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw new Refusal(response.status, reply?.error?.message ?? `The server answered ${response.status}`);
}

/** Every pool that can be read, and what went wrong with the others. @returns {Promise<{pools: Pool[], errors: string[]}>} */
export async function loadPools() {
  /** @type {{items: {name: string}[]}} */
  const { items } = await call("GET", []);
  /** @type {string[]} */
  const errors = [];
  const load = (/** @type {string} */ name) =>
    call("GET", [name]).catch((error) => void (error.code === 404 || errors.push(`${name}: ${error.message}`)));
  const pools = await Promise.all(items.map(({ name }) => load(name)));
  return { pools: pools.filter(Boolean), errors };
}
