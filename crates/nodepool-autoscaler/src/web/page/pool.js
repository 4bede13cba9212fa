// @ts-check
// One pool: its averages, its window, and what the autoscaler made of them.

import { at, button, duration, h, secondsSince, when } from "./dom.js";
import { editAutogrow, editPower, editScaling } from "./forms.js";
import { nodeTable } from "./nodes.js";

/**
 * @typedef {import("./api.js").Pool} Pool
 * @typedef {{name: string, percent: ?number, target: number, threshold: number}} Average
 */

/** Past this, the stored decision may no longer be the controller's view. */
const STALE_SECONDS = 300;
/** @type {Record<string, string>} */
const PROVIDERS = { aws: "AWS", oci: "OCI", clusterAPI: "Cluster API", http: "HTTP provider" };
/** @type {Record<string, string>} */
const ACTIONS = { scaleUp: "Scale up", scaleDown: "Scale down", noChange: "No change" };

/** @param {Pool} pool */
export function poolCard(pool) {
  const { tags = {} } = pool.spec.infrastructure;
  const tag = (/** @type {[string, string]} */ [key, value]) => h("li", {}, h("span", { class: "muted" }, `${key} `), value);
  return h(
    "article",
    { class: "card", "aria-label": `Pool ${pool.name}` },
    heading(pool),
    warnings(pool).map((warning) => h("p", { class: "note bad" }, warning)),
    h("div", { class: "autoscaler" }, h("div", { class: "meters" }, averages(pool).map(meter), windowMeter(pool)), verdict(pool)),
    nodeTable(pool),
    Object.keys(tags).length > 0 && h("ul", { class: "tags", "aria-label": "Cloud tags" }, Object.entries(tags).map(tag)),
  );
}

/** @param {Pool} pool */
function heading(pool) {
  const { name, spec, status } = pool;
  const { nodeType, provider, dataDisk } = spec.infrastructure;
  const kind = Object.keys(PROVIDERS).find((kind) => kind in provider) ?? "";
  const boot = kind !== "clusterAPI" && `${nodeType.bootDiskGiB} GiB boot disk`;
  const facts = [nodeType.instanceType, PROVIDERS[kind], boot, dataDisk && "stateful"];
  const [stopped, size] = [status.power?.state === "Stopped", status.size ?? 0];
  const pinned = (spec.power?.pin ?? "None") !== "None";
  const next = !pinned && (stopped ? status.power?.nextStart : status.power?.nextStop);
  const edit = (/** @type {string} */ text, /** @type {(pool: Pool) => void} */ open) =>
    button(`${name}/${text}`, text, () => open(pool), `${text} of ${name}`);
  return h(
    "header",
    {},
    h(
      "div",
      {},
      h(
        "div",
        { class: "row" },
        h("h3", {}, name),
        h("span", { class: stopped ? "state" : "state good" }, stopped ? "Stopped" : "Running", pinned && ", pinned"),
        next && h("span", { class: "muted" }, stopped ? "starts " : "stops ", when(next)),
      ),
      h("p", { class: "muted" }, facts.filter(Boolean).join(" · ")),
    ),
    h(
      "p",
      { class: "size" },
      h("strong", {}, `${size} ${size === 1 ? "node" : "nodes"}`),
      h("span", { class: "muted" }, `${status.readyNodes ?? 0} ready · min ${spec.scaling.minNodes} · max ${spec.scaling.maxNodes}`),
    ),
    pool.canEdit &&
      h("div", { class: "row" }, edit("Scaling", editScaling), edit("Power", editPower), dataDisk && edit("Autogrow", editAutogrow)),
  );
}

/** @param {Pool} pool @returns {import("./dom.js").Child[][]} */
function warnings({ status }) {
  const { backoff, conditions = [], autoscaler: { lastCheckTime } } = status;
  const failing = conditions.filter(({ type, status }) => status === (type === "Degraded" ? "True" : "False"));
  /** @type {import("./dom.js").Child[][]} */
  const lines = [...new Set(failing.map(({ type, message }) => message || type))].map((message) => [message]);
  if (backoff && secondsSince(backoff.until) < 0) lines.push([`Backing off after ${backoff.reason}. The next attempt is `, when(backoff.until), "."]);
  if (lastCheckTime && secondsSince(lastCheckTime) > STALE_SECONDS) lines.push(["The autoscaler last checked this pool ", when(lastCheckTime), "."]);
  return lines;
}

/** @param {Pool} pool @returns {Average[]} */
function averages({ status: { autoscaler: block } }) {
  return [
    { name: "CPU", percent: block.cpuPercent, target: block.cpuTarget, threshold: block.cpuThreshold },
    { name: "Memory", percent: block.memoryPercent, target: block.memoryTarget, threshold: block.memoryThreshold },
  ].filter(({ target }) => target > 0); // A pool whose spec was never valid has none.
}

/** @param {Average} average */
function meter({ name, percent, target, threshold }) {
  const [tone, words] =
    percent === null ? ["muted", "not measured"]
    : percent > target ? ["bad", "above the target"]
    : percent < threshold ? ["good", "below the threshold"]
    : ["info", "between threshold and target"];
  const marks = `scale-down threshold ${threshold}%, scale-up target ${target}%`;
  const value = percent === null ? "–" : `${percent}%`;
  return h(
    "div",
    { class: `meter ${tone}` },
    h("p", {}, h("span", {}, name), h("strong", {}, value), h("span", { class: "words" }, words)),
    h(
      "div",
      { class: "bar", role: "meter", "aria-label": name, "aria-valuenow": Math.min(percent ?? 0, 100), "aria-valuetext": `${value}, ${words}; ${marks}` },
      at(h("div", { class: "fill" }), percent ?? 0),
      // The labels point away from each other, unless that would take one off the bar.
      at(h("div", { class: threshold < 25 ? "mark" : "mark before" }, h("span", {}, threshold < 25 ? `${threshold}%` : `scale down < ${threshold}%`)), threshold),
      at(h("div", { class: target > 78 ? "mark before" : "mark" }, h("span", {}, `scale up > ${target}%`)), target),
    ),
  );
}

/** @param {Pool} pool */
function windowMeter({ windowElapsedSeconds: elapsed, windowSeconds: length, belowThresholdsSeconds: below }) {
  if (length === null) return null;
  const run = Math.min(elapsed ?? 0, length);
  const text = `${duration(run)} of ${duration(length)}`;
  const words = below === null ? "not running" : `${elapsed === null ? "not running; " : ""}below both thresholds for ${duration(below)}`;
  return h(
    "div",
    { class: `meter window ${elapsed === null ? "muted" : "good"}` },
    h("p", {}, h("span", {}, "Scale-down window"), h("strong", {}, text), h("span", { class: "words" }, words)),
    h(
      "div",
      { class: "bar", role: "progressbar", "aria-label": "Scale-down window", "aria-valuemax": length, "aria-valuenow": run, "aria-valuetext": text },
      at(h("div", { class: "fill" }), (100 * run) / length),
    ),
  );
}

/** @param {Pool} pool */
function verdict(pool) {
  const { lastDecision: last, lastScale } = pool.status.autoscaler;
  if (!last) return h("div", { class: "verdict" }, h("p", { class: "muted" }, "The autoscaler has not checked this pool yet."));
  const obstacles = whyNotShrinking(pool, last);
  return h(
    "div",
    { class: "verdict" },
    h("h4", {}, "Last decision"),
    h(
      "p",
      { class: "row" },
      h("strong", {}, ACTIONS[last.action] ?? last.action),
      h("code", {}, last.reason),
      last.time && h("span", { class: "muted" }, when(last.time)),
    ),
    h("p", {}, last.message),
    lastScale?.time && lastScale.time !== last.time &&
      h("p", { class: "muted" }, `Before: ${ACTIONS[lastScale.action]?.toLowerCase()} (${lastScale.reason}), `, when(lastScale.time)),
    obstacles.length > 0 && [h("h4", {}, "Why it is not shrinking"), h("ul", {}, obstacles.map((text) => h("li", {}, text)))],
  );
}

/** Every obstacle that the page can see, the averages first. @param {Pool} pool @param {import("./api.js").Decision} last */
function whyNotShrinking(pool, last) {
  const { spec: { scaling }, status } = pool;
  if (last.action === "scaleDown" || last.reason === "Removing" || status.power?.state === "Stopped") return [];
  const high = averages(pool).filter(({ percent, threshold }) => percent !== null && percent >= threshold);
  const reasons = high.map(({ name, percent, threshold }) => `${name} is at ${percent}%, not under ${threshold}%.`);
  if (high.length === 1) reasons[0] += " Both averages must be under their thresholds.";
  if (scaling.autoscale === false) reasons.push("Autoscaling is off.");
  if ((status.readyNodes ?? 0) <= Number(scaling.minNodes)) reasons.push("It is at its minimum; only Ready nodes count.");
  /** @type {Record<string, string>} */
  const byReason = {
    PendingPods: "A pod is Pending.",
    PodsPending: "A pod is Pending.",
    MetricsUnavailable: "A node has no fresh metrics, and missing usage is never taken for none.",
    WaitingForNodes: "A node is still joining.",
    WindowRunning: `The window has ${duration((pool.windowSeconds ?? 0) - (pool.windowElapsedSeconds ?? 0))} to go.`,
    NoRemovableNode: "Every node is blocked or not managed; see below.",
  };
  if (last.reason in byReason) reasons.push(byReason[last.reason]);
  return reasons.length ? reasons : [last.message];
}
