// @ts-check
// The dialogs that change a pool. The server judges every value, and its refusal is shown as it is.

import { call } from "./api.js";
import { button, h } from "./dom.js";

/**
 * @typedef {import("./api.js").Pool} Pool
 * @typedef {import("./api.js").Settings} Settings
 * @typedef {{name: string, label: string, type: "number" | "text" | "checkbox" | string[], required?: boolean, hint?: string}} Field
 * @typedef {{title: string, notes?: string[], fields?: Field[], values?: Settings, submit?: string,
 *   send: (values: Settings) => Promise<unknown>, done: string}} Dialog
 */

/** The event that follows a change. Its detail says what was done. */
export const CHANGED = "pool-changed";
export const BILLING = {
  aws: "AWS bills IOPS above 3000 and throughput above 125 MiB/s to the account that owns the disk.",
  oci: "OCI bills each performance level (VPU/GB) to the provider account that owns the disk.",
};
const ONLY_GROWS = "Disks only grow, and growing cannot be undone.";

/** @param {Pool} pool */
export function editScaling({ name, spec: { scaling } }) {
  /** @type {Field[]} */
  const fields = [
    { name: "minNodes", label: "Minimum nodes", type: "number" },
    { name: "maxNodes", label: "Maximum nodes", type: "number" },
    { name: "cpuTargetPercent", label: "CPU target, %", type: "number" },
    { name: "memoryTargetPercent", label: "Memory target, %", type: "number" },
    { name: "scaleDownWindow", label: "Scale-down window", type: "text" },
    { name: "pendingPodsGracePeriod", label: "Grace period for Pending pods", type: "text" },
    { name: "joinTimeout", label: "Join time-out", type: "text" },
    { name: "drainTimeout", label: "Drain time-out", type: "text" },
    { name: "scaleDownAction", label: "Scale-down action", type: ["Terminate", "Stop"] },
  ];
  open({
    title: `Scaling of ${name}`,
    notes: ["A scale-down threshold is half its target. Durations are written as 90s or 1h30m."],
    fields: [
      ...fields.map((field) => ({ ...field, required: true })),
      { name: "autoscale", label: "Scale by usage and Pending pods", type: "checkbox" },
      { name: "ignoreStuckPods", label: "Shrink despite Pending pods that no node could help", type: "checkbox" },
    ],
    values: scaling,
    // Only what was edited, so that somebody else's change of another field stays.
    send: (values) => call("PATCH", [name, "scaling"], Object.fromEntries(Object.entries(values).filter(([key, value]) => value !== scaling[key]))),
    done: `Saved the scaling of ${name}.`,
  });
}

/** @param {Pool} pool */
export function editPower({ name, spec: { power } }) {
  open({
    title: `Power of ${name}`,
    notes: ["Stopping evicts every pod and stops the VMs, whatever the minimum. A pin beats the schedule, and a new schedule applies at once."],
    fields: [
      { name: "stop", label: "Stop at (cron)", type: "text", hint: "0 20 * * 1-5" },
      { name: "start", label: "Start at (cron)", type: "text", hint: "0 8 * * 1-5" },
      { name: "timeZone", label: "Time zone", type: "text", hint: "UTC" },
      { name: "pin", label: "Pin", type: ["None", "Running", "Stopped"] },
    ],
    values: { pin: power?.pin ?? "None", ...power?.schedule },
    send: ({ pin, ...schedule }) => call("PUT", [name, "power"], { pin, schedule: schedule.stop || schedule.start ? schedule : null }),
    done: `Saved the power settings of ${name}.`,
  });
}

/** @param {Pool} pool */
export function editAutogrow({ name, spec: { stateful } }) {
  open({
    title: `Data disk autogrow of ${name}`,
    notes: [ONLY_GROWS],
    fields: [
      { name: "enabled", label: "Grow a data disk that fills up", type: "checkbox" },
      { name: "thresholdPercent", label: "When it is this full, %", type: "number", hint: "80" },
      { name: "growPercent", label: "Grow by, %", type: "number", hint: "20" },
      { name: "maxSizeGiB", label: "Up to, GiB", type: "number" },
      { name: "cooldown", label: "Time between steps", type: "text", hint: "6h" },
    ],
    values: stateful?.autogrow,
    send: (values) => call("PUT", [name, "autogrow"], values),
    done: `Saved the autogrow of ${name}.`,
  });
}

/** @param {Pool} pool @param {string} node @param {"Start" | "Stop"} action */
export function switchNode({ name }, node, action) {
  const stops = "Its pods are evicted, within their disruption budgets. It keeps its disk and its place, so no node replaces it.";
  open({
    title: `${action} ${node}?`,
    notes: [action === "Stop" ? stops : "It starts with the disk that it had."],
    submit: action,
    send: () => call("POST", [name, "nodes", node, action.toLowerCase()]),
    done: `Asked ${node} to ${action.toLowerCase()}.`,
  });
}

/** @param {Pool} pool @param {string} node @param {import("./api.js").Disk} disk */
export function growDisk({ name, spec }, node, { sizeGiB, vpusPerGB }) {
  const hasLevel = vpusPerGB !== undefined && !("aws" in spec.infrastructure.provider);
  /** @type {Field[]} */
  const level = hasLevel ? [{ name: "vpusPerGB", label: "Performance, VPU/GB", type: "number", hint: "0 to 120, in tens" }] : [];
  open({
    title: `Grow the data disk of ${node}`,
    notes: [`It has ${sizeGiB} GiB. ${ONLY_GROWS}`, ...("oci" in spec.infrastructure.provider ? [BILLING.oci] : [])],
    fields: [
      { name: "sizeGiB", label: "New size, GiB", type: "number", required: true },
      ...level,
      { name: "confirm", label: "I understand that this cannot be undone", type: "checkbox", required: true },
    ],
    values: { sizeGiB, vpusPerGB: vpusPerGB ?? "" },
    submit: "Grow disk",
    send: (values) => call("POST", [name, "nodes", node, "disk"], values),
    done: `Asked the disk of ${node} to change.`,
  });
}

/** @param {Dialog} dialog */
function open({ title, notes = [], fields = [], values = {}, submit = "Save", send, done }) {
  const opener = document.activeElement?.id ?? "";
  const inputs = fields.map((field) => input(field, values[field.name]));
  const labelled = fields.map(({ label, type }, index) =>
    type === "checkbox" ? h("label", { class: "check" }, inputs[index], label) : h("label", {}, label, inputs[index]));
  const [error, save] = [h("p", { class: "note bad", role: "alert" }), h("button", { class: "primary" }, submit)];
  const form = h(
    "form",
    {},
    h("h2", {}, title),
    notes.map((note) => h("p", { class: "muted" }, note)),
    h("div", { class: "fields" }, labelled),
    error,
    h("div", { class: "row" }, button("cancel", "Cancel", () => dialog.close()), save),
  );
  const dialog = h("dialog", { "aria-label": title }, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      await send(Object.fromEntries(inputs.map((input) => [input.name, valueOf(input)]).filter(([, value]) => value !== "")));
      dialog.close();
      document.dispatchEvent(new CustomEvent(CHANGED, { detail: done }));
    } catch (refusal) {
      error.textContent = /** @type {Error} */ (refusal).message;
      dialog.scrollTop = dialog.scrollHeight;
    }
    form.ariaBusy = null;
  });
  dialog.addEventListener("close", () => {
    dialog.remove();
    // The button may have been drawn anew meanwhile.
    document.getElementById(opener)?.focus();
  });
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {Field} field @param {string | number | boolean} [value] */
function input({ name, type, required, hint }, value) {
  if (Array.isArray(type)) return h("select", { name }, type.map((option) => h("option", { selected: option === value }, option)));
  if (type === "checkbox") return h("input", { name, type, required, checked: value === true });
  return h("input", { name, type, required, value, placeholder: hint, autocomplete: "off" });
}

/** @param {HTMLInputElement | HTMLSelectElement} input */
function valueOf(input) {
  if (input instanceof HTMLInputElement && input.type === "checkbox") return input.checked;
  return input.type === "number" && input.value !== "" ? Number(input.value) : input.value.trim();
}
