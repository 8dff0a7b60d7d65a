import { NeedsToken, ask, fetchState } from "./api.js";
import { draw, resizer } from "./charts.js";
import { amount, byId, duration, element } from "./dom.js";
import { askForCommand, askForToken } from "./forms.js";

const POLL_MS = 1000;
const STALE_S = 10;
const sections = new Map();
const panels = new Map();
let version = 0;
let mayCommand = false;
let shownAlerts = "";
let lastHeard = null;

function button(label, action) {
  const onclick = async () => {
    try {
      await (mayCommand ? action() : askForToken());
    } catch (error) {
      alert(error.message);
    }
  };
  return element("button", { onclick }, label);
}

function newSection(name) {
  const section = {
    state: element("span"),
    rates: element("span", { className: "muted" }),
    buttons: element("span", { className: "row" }),
    cancel: button("cancel", () => ask({ op: "send", instrument: name, words: ["cancel"] })),
    fault: element("p", { className: "fault" }),
    command: element("p", { className: "muted command" }),
    grid: element("div", { className: "panels" }),
  };
  const spacer = element("span", { className: "spacer" });
  const head = element("div", { className: "row" }, element("h2", {}, name), section.state, section.rates, spacer, section.buttons);
  section.node = element("section", { className: "instrument", id: `instrument-${name}` }, head, section.fault, section.command, section.grid);
  byId("instruments").append(section.node);
  sections.set(name, section);
  return section;
}

async function loadButtons(name, section) {
  const commands = Object.entries(await ask({ op: "commands", instrument: name }));
  const buttons = commands.map(([word, command]) => button(word, () => askForCommand(name, word, command)));
  section.buttons.replaceChildren(...buttons, section.cancel);
}

function describeCommand(command) {
  if (!command) return "";
  if (command.state === "running") return `${command.name}: ${command.phase || "started"}…`;
  const results = Object.entries(command.result).filter(([, value]) => typeof value !== "object");
  const details = command.error || results.map(([key, value]) => `${key.replaceAll("_", " ")} ${amount(value)}`).join(", ");
  return `${command.name} ${command.state}${details ? `: ${details}` : ""}`;
}

function showInstrument(name, own) {
  const section = sections.get(name) ?? newSection(name);
  Object.assign(section.state, { className: `pill ${own.state}`, textContent: own.state });
  const rates = Object.entries(own.rows_per_s).filter(([, rate]) => rate > 0).sort((a, b) => b[1] - a[1]).slice(0, 2);
  const losses = Object.entries(own.losses).map(([reason, count]) => `${amount(count)} ${reason.replaceAll("_", " ")}`);
  const lost = losses.length ? `losses: ${losses.join(", ")}` : "no losses";
  section.rates.textContent = [...rates.map(([stream, rate]) => `${amount(rate)} ${stream}/s`), lost].join(" · ");
  section.fault.textContent = [own.detail, own.disk_error].filter(Boolean).join(" ");
  section.command.textContent = describeCommand(own.command);
  section.cancel.disabled = own.command?.state !== "running";
  if (own.run && own.run !== section.run) {
    section.run = own.run;
    loadButtons(name, section).catch(() => (section.run = null));
  }
}

function showAlerts(alerts) {
  // Rebuilding only on a change keeps a button in place while it is pressed.
  const shape = JSON.stringify(alerts.map(({ name, level, acknowledged }) => [name, level, acknowledged]));
  if (shape !== shownAlerts) {
    shownAlerts = shape;
    const rows = alerts.map(({ name, level, since, acknowledged }) =>
      element(
        "div",
        { className: `row alert${acknowledged ? " acknowledged" : ""}` },
        element("strong", {}, `${name}: ${level}`),
        element("span", { className: "message" }),
        element("span", { className: "muted" }, `since ${since.replace("T", " ").slice(0, 16)} UTC`),
        acknowledged ? "acknowledged" : button("acknowledge", () => ask({ op: "acknowledge", alert: name })),
      ),
    );
    byId("alerts").replaceChildren(...rows);
  }
  byId("alerts").querySelectorAll(".message").forEach((node, index) => (node.textContent = alerts[index].message));
}

function showPanel(content) {
  const section = sections.get(content.topic.split(".")[0]);
  if (!section) return;
  if (!panels.get(content.id)?.node.isConnected) {
    const panel = { title: element("h3"), age: element("span", { className: "age muted" }), chart: element("div", { className: "chart" }) };
    const head = element("div", { className: "row" }, panel.title, element("span", { className: "spacer" }), panel.age);
    panel.legend = element("div", { className: "legend muted" });
    resizer.observe(panel.chart);
    panel.node = element("div", { className: `panel ${content.kind}`, id: content.id }, head, panel.legend, panel.chart);
    section.grid.insertBefore(panel.node, [...section.grid.children].find((node) => node.id > content.id) ?? null);
    panels.set(content.id, panel);
  }
  const panel = panels.get(content.id);
  panel.title.textContent = content.title;
  panel.time_ms = content.time_ms;
  draw(panel, content);
}

function show({ status, panels: changed, may_command, now_ms }) {
  mayCommand = may_command;
  document.title = `${status.alerts.length ? `(${status.alerts.length}) ` : ""}${status.name}`;
  byId("name").textContent = status.name;
  byId("simulated").hidden = !status.simulated;
  const undelivered = status.undelivered ? ` · ${status.undelivered} alerts not yet delivered` : "";
  byId("summary").textContent = `up ${duration(status.uptime_s)} · ${amount(status.free_bytes / 1e9)} GB free${undelivered}`;
  showAlerts(status.alerts);
  for (const [name, own] of Object.entries(status.instruments)) showInstrument(name, own);
  for (const [name, section] of sections) {
    if (!(name in status.instruments)) {
      section.node.remove();
      sections.delete(name);
    }
  }
  changed.forEach(showPanel);
  for (const panel of panels.values()) {
    const age_s = (now_ms - panel.time_ms) / 1000;
    panel.age.textContent = age_s > STALE_S ? `${duration(age_s)} ago` : "";
  }
}

function showOffline(message) {
  Object.assign(byId("offline"), { textContent: message, hidden: !message });
  document.body.classList.toggle("offline", Boolean(message));
}

// The next request waits for this one, so a slow browser simply sees fewer updates.
async function poll() {
  try {
    const span = byId("span").value;
    const state = await fetchState(version, span === "day");
    version = span === byId("span").value ? Math.max(version, ...state.panels.map((panel) => panel.version)) : 0;
    show(state);
    lastHeard = new Date();
    showOffline("");
  } catch (error) {
    mayCommand = false;
    version = 0;
    const since = lastHeard ? ` What is shown dates from ${lastHeard.toISOString().slice(0, 19).replace("T", " ")} UTC.` : "";
    showOffline(error instanceof NeedsToken ? "This station needs its token." : `The station does not answer.${since}`);
  }
  byId("unlock").hidden = mayCommand;
  setTimeout(poll, document.hidden ? 5 * POLL_MS : POLL_MS);
}

byId("unlock").onclick = askForToken;
byId("span").onchange = () => (version = 0);
poll();
