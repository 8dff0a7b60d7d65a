import { amount, element } from "./dom.js";

const COLOURS = ["#2f9e6b", "#d9962b", "#1f8fb5", "#8d99a3", "#b45fc4", "#dd5f52", "#5b6ee1", "#8a7a2e"];
const OPTIONS = { displayModeBar: false, responsive: true };
const HOUR_MS = 3600e3;

// Plotly reads a few HTML tags in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const spoken = (name) => name.replaceAll("_", " ");
const shownUnits = (units) => (units === "1" ? "" : (units ?? ""));
const withUnits = ({ name, units }) => spoken(name.replace(`_${units}`, "")) + (shownUnits(units) ? ` (${units})` : "");
const utc = (times_ms) => times_ms.map((time_ms) => new Date(time_ms).toISOString().slice(0, -1));

function layout(xaxis, yaxis, secondTitle = "") {
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, fixedrange: true, nticks: 5 };
  const titled = (own) => ({ ...axis, ...own, title: { text: plain(own.title ?? ""), standoff: 4, font: { size: 11 } } });
  return {
    font: { family: "system-ui, sans-serif", size: 11, color: colour("--muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    colorway: COLOURS,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: false,
    xaxis: titled(xaxis),
    yaxis: titled(yaxis),
    yaxis2: { ...titled({ title: secondTitle }), overlaying: "y", side: "right", showgrid: false },
  };
}

function timeAxis(times_ms) {
  const tickformat = times_ms.at(-1) - times_ms[0] > HOUR_MS / 4 ? "%H:%M" : "%H:%M:%S";
  return { type: "date", nticks: 3, tickformat, hoverformat: "%Y-%m-%d %H:%M:%S UTC", title: "UTC" };
}

// Traces in a second unit get the right-hand axis.
function lines(traces, xaxis, place) {
  const [units, secondUnits] = new Set(traces.map((trace) => trace.units));
  const data = traces.map((trace) => ({ yaxis: trace.units === units ? "y" : "y2", ...place(trace) }));
  return [data, layout(xaxis, { title: shownUnits(units) }, shownUnits(secondUnits))];
}

// Each gives Plotly's traces, with a `label` for the legend, and its layout.
const CHARTS = {
  series({ x, traces }) {
    const [times, mode] = [utc(x), x.length < 40 ? "lines+markers" : "lines"];
    return lines(traces, timeAxis(x), ({ name, y, latest }) => ({ x: times, y, mode, label: `${spoken(name)} ${amount(latest)}` }));
  },
  shares({ x, traces }) {
    const times = utc(x);
    const data = traces.map(({ name, y, latest }) => ({
      x: times,
      y: y.map((share) => share ?? 0),
      stackgroup: "all",
      label: `${name} ${latest === null ? "–" : `${Math.round(100 * latest)} %`}`,
    }));
    return [data, layout(timeAxis(x), { range: [0, 1], tickformat: ".0%" })];
  },
  curves({ traces, along }) {
    return lines(traces, { title: withUnits(along) }, ({ name, x, y }) => ({ x, y, label: spoken(name) }));
  },
  profile({ y, traces, along }) {
    const isOneUnit = new Set(traces.map((trace) => trace.units)).size === 1;
    const data = traces.map((trace) => ({ x: trace.x, y, label: isOneUnit ? spoken(trace.name) : withUnits(trace) }));
    const xaxis = { title: isOneUnit ? shownUnits(traces[0].units) : "" };
    return [data, layout(xaxis, { title: withUnits(along), autorange: "reversed" })];
  },
};

export function draw({ chart, legend }, panel) {
  if (panel.kind === "image") {
    const image = chart.querySelector("img") ?? chart.appendChild(element("img"));
    Object.assign(image, { src: panel.image, alt: panel.title });
    legend.textContent = `${amount(panel.lines)} lines, the first on the left`;
    return;
  }
  const [traces, ownLayout] = CHARTS[panel.kind](panel);
  const keys = traces.map(({ label }, index) => element("span", { style: `--key: ${COLOURS[index % COLOURS.length]}` }, label));
  legend.replaceChildren(...keys);
  const style = { mode: "lines", line: { width: 1.5 }, marker: { size: 4 } };
  Plotly.react(chart, traces.map(({ label, ...trace }) => ({ ...style, name: plain(label), ...trace })), ownLayout, OPTIONS);
}

// A panel changes size when a neighbour appears, which the window's resize event does not tell.
export const resizer = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.data) Plotly.Plots.resize(target);
});
