// @ts-check
// A pool's nodes, and its machines that have no Node at present.

import { at, button, h, quantity } from "./dom.js";
import { BILLING, growDisk, switchNode } from "./forms.js";

/**
 * @typedef {import("./api.js").Pool} Pool
 * @typedef {import("./api.js").Machine} Machine
 * @typedef {import("./api.js").PoolNode} PoolNode
 */

/** @type {Record<string, string>} */
const BLOCKERS = {
  Cordoned: "Someone has cordoned it",
  ScaleDownDisabled: "An annotation forbids its removal",
  RecentDrainFailure: "A recent drain failed",
  LocalData: "It holds a local volume",
  DoNotEvict: "A pod must not be evicted",
  BarePod: "A pod has no controller",
  RunningJob: "A pod is running to completion",
  DisruptionBudget: "A disruption budget allows no eviction",
  PodsWouldNotFit: "Its pods would not fit elsewhere",
  WouldExceedTarget: "The rest would be above a target",
  PodsPending: "A pod has no node yet",
};
/** @type {Record<string, string>} */
const STOPPED_BY = { ScaleDown: "scale-down", Power: "pool power", User: "on request", JoinTimeout: "join timeout" };

/** @param {Pool} pool */
export function nodeTable(pool) {
  const { nodes = [], machines = [], retainedDisks = [] } = pool.status;
  const { dataDisk, provider } = pool.spec.infrastructure;
  const rows = [
    ...nodes.map((node) => row(pool, node.name, node, machines.find((machine) => machine.node === node.name))),
    ...machines
      .filter((machine) => !nodes.some((node) => node.name === machine.node))
      .map((machine) => row(pool, machine.node ?? machine.name, undefined, machine)),
  ];
  const columns = ["Node", "State", "App pods", "Reserved CPU", "Reserved memory", dataDisk && "Data disk", "Removal blocked by", dataDisk && pool.canEdit && "Actions"];
  const head = h("thead", {}, h("tr", {}, columns.map((text) => text && h("th", { scope: "col" }, text))));
  const notes = Object.entries(BILLING).flatMap(([kind, note]) => (dataDisk && kind in provider ? [note] : []));
  const retained = retainedDisks.map(({ id, sizeGiB }) => `${id} (${sizeGiB} GiB)`).join(", ");
  if (retained) notes.push(`Disks that outlived their VMs, and are still billed: ${retained}.`);
  return h(
    "div",
    { class: "nodes" },
    rows.length ? h("table", { "aria-label": `Nodes of ${pool.name}` }, head, h("tbody", {}, rows)) : h("p", { class: "muted" }, "No nodes."),
    notes.map((note) => h("p", { class: "muted" }, note)),
  );
}

/** @param {Pool} pool @param {string} name @param {PoolNode} [node] @param {Machine} [machine] */
function row(pool, name, node, machine) {
  const stateful = Boolean(pool.spec.infrastructure.dataDisk);
  const cell = (/** @type {import("./dom.js").Child | import("./dom.js").Child[]} */ content) => h("td", {}, content || "–");
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, name.length > 24 ? h("span", { class: "wraps" }, name) : name),
    cell(state(node, machine)),
    cell(node && String(node.appPods)),
    cell(node && reserved(quantity(node.reserved?.cpu), quantity(node.allocatable?.cpu), "CPU")),
    cell(node && reserved(quantity(node.reserved?.memory) / 2 ** 30, quantity(node.allocatable?.memory) / 2 ** 30, "GiB")),
    stateful && cell(machine?.dataDisk && disk(machine.dataDisk)),
    cell(node && removal(node)),
    stateful && pool.canEdit && cell(machine?.node && node?.managed !== false && actions(pool, name, machine)),
  );
}

/** @param {PoolNode} [node] @param {Machine} [machine] */
function state(node, machine) {
  if (!machine || machine.state === "Running") {
    return h("span", { class: node?.ready ? "state good" : "state bad" }, node?.ready ? "Ready" : "Not ready");
  }
  const why = STOPPED_BY[machine.stoppedBy ?? ""];
  const isLeaving = /^(Stop|Drain)/.test(machine.state);
  return h("span", { class: machine.state === "Stopped" ? "state" : "state warn" }, machine.state, isLeaving && why && ` (${why})`);
}

/** @param {number} used @param {number} offered @param {string} unit */
function reserved(used, offered, unit) {
  const figure = (/** @type {number} */ amount) => String(Number(amount.toFixed(amount < 10 ? 2 : 0)));
  return [
    h("span", { class: "bar small" }, at(h("span", { class: "fill" }), offered ? (100 * used) / offered : 0)),
    figure(used),
    h("span", { class: "muted" }, ` / ${figure(offered)} ${unit}`),
  ];
}

/** @param {import("./api.js").Disk} disk */
function disk({ sizeGiB, iops, throughputMiBps, vpusPerGB, modifying }) {
  const speed = [iops && `${iops} IOPS`, throughputMiBps && `${throughputMiBps} MiB/s`, vpusPerGB !== undefined && `${vpusPerGB} VPU/GB`];
  return [`${sizeGiB} GiB`, modifying && h("span", { class: "warn" }, " changing"), h("div", { class: "muted" }, speed.filter(Boolean).join(" · "))];
}

/** @param {PoolNode} node */
function removal({ managed, blockedBy }) {
  if (!managed) return h("span", { class: "wraps muted" }, "Not managed by the autoscaler");
  return blockedBy && h("span", { class: "wraps warn", title: blockedBy }, BLOCKERS[blockedBy] ?? blockedBy);
}

/** @param {Pool} pool @param {string} name @param {Machine} machine */
function actions(pool, name, { state, dataDisk }) {
  const request = pool.spec.stateful?.nodes?.find((request) => request.name === name);
  const action = request?.stopped ? "Start" : "Stop";
  return h(
    "div",
    { class: "row" },
    (request?.stopped || state === "Running") && button(`${pool.name}/${name}/switch`, action, () => switchNode(pool, name, action), `${action} ${name}`),
    dataDisk && button(`${pool.name}/${name}/disk`, "Grow disk", () => growDisk(pool, name, dataDisk), `Grow disk of ${name}`),
  );
}
