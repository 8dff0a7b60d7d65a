import { amount, element } from "./dom.js";

const COLOURS = ["#2f9e6b", "#d9962b", "#1f8fb5", "#8d99a3", "#b45fc4", "#dd5f52", "#5b6ee1", "#8a7a2e"];
const OPTIONS = { displayModeBar: false, responsive: true };

// Plotly reads a few HTML tags in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shownUnits = (units) => (units === "1" ? "" : units);
const withUnits = ({ name, units }) => plain(shownUnits(units) ? `${name} (${units})` : name);
const utc = (times_ms) => times_ms.map((time_ms) => new Date(time_ms).toISOString().slice(0, -1));

function layout(xaxis, yaxis, hasLegend) {
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, fixedrange: true, nticks: 5 };
  const titled = (own) => ({ ...axis, ...own, title: { text: own.title ?? "", standoff: 4, font: { size: 11 } } });
  return {
    font: { family: "system-ui, sans-serif", size: 11, color: colour("--muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    colorway: COLOURS,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: hasLegend,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemwidth: 30 },
    xaxis: titled(xaxis),
    yaxis: titled(yaxis),
    yaxis2: { ...titled({ title: yaxis.secondTitle }), overlaying: "y", side: "right", showgrid: false },
  };
}

// Traces in a second unit get the right-hand axis.
function lines(traces, place) {
  const [units, secondUnits] = new Set(traces.map((trace) => trace.units));
  const data = traces.map((trace) => ({
    mode: "lines",
    line: { width: 1.6 },
    name: plain(trace.name),
    yaxis: trace.units === units ? "y" : "y2",
    ...place(trace),
  }));
  return [data, { title: plain(shownUnits(units)), secondTitle: plain(shownUnits(secondUnits ?? "")) }];
}

const TIME_AXIS = { type: "date", nticks: 4, tickformat: "%H:%M:%S", hoverformat: "%Y-%m-%d %H:%M:%S UTC", title: "UTC" };

const CHARTS = {
  series({ x, traces }) {
    const times = utc(x);
    const [data, yaxis] = lines(traces, (trace) => ({
      x: times,
      y: trace.y,
      name: plain(`${trace.name} ${amount(trace.latest)}`),
      mode: x.length < 40 ? "lines+markers" : "lines",
      marker: { size: 4 },
    }));
    return [data, layout(TIME_AXIS, yaxis, true)];
  },
  shares({ x, traces }) {
    const times = utc(x);
    const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)} %`);
    const data = traces.map((trace) => ({
      x: times,
      y: trace.y.map((share) => share ?? 0),
      name: plain(`${trace.name} ${percent(trace.latest)}`),
      stackgroup: "all",
      mode: "lines",
      line: { width: 0.8 },
    }));
    return [data, layout(TIME_AXIS, { range: [0, 1], tickformat: ".0%" }, true)];
  },
  curves({ traces, along }) {
    const [data, yaxis] = lines(traces, ({ x, y }) => ({ x, y }));
    return [data, layout({ title: withUnits(along) }, yaxis, traces.length > 1)];
  },
  profile({ y, traces, along }) {
    const isOneUnit = new Set(traces.map((trace) => trace.units)).size === 1;
    const [data] = lines(traces, (trace) => ({ x: trace.x, y, yaxis: "y", name: isOneUnit ? plain(trace.name) : withUnits(trace) }));
    const xaxis = { title: isOneUnit ? plain(shownUnits(traces[0].units)) : "" };
    return [data, layout(xaxis, { title: withUnits(along), autorange: "reversed" }, true)];
  },
};

export function draw(node, panel) {
  if (panel.kind === "image") {
    const image = node.querySelector("img") ?? node.appendChild(element("img"));
    Object.assign(image, { src: panel.image, alt: `${panel.title}: ${panel.lines} lines, the first on the left` });
  } else {
    Plotly.react(node, ...CHARTS[panel.kind](panel), OPTIONS);
  }
}
