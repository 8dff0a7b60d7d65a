// Children that are strings become text nodes, so users' text is never read as markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const byId = (id) => document.getElementById(id);

export function amount(value) {
  if (typeof value !== "number") return value === null ? "–" : String(value);
  return value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export function duration(seconds) {
  const [size, unit] = [[172800, "d"], [7200, "h"], [120, "min"]].find(([least]) => seconds >= least) ?? [2, "s"];
  return `${Math.round(seconds / (size / 2))} ${unit}`;
}
