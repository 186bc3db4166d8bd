// Small pictures of a trend, which need no chart library.

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function spark(width, classes, children) {
  const attributes = { class: `spark ${classes}`, viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", "aria-hidden": true };
  return shape("svg", attributes, ...children);
}

/** Return shares as a line. One of fewer than `longest` points starts part of the way in. */
function sparkline(values, longest, colour) {
  const shares = values.length === 1 ? [values[0], values[0]] : values;
  const [top, width] = [Math.max(...shares, 1e-9), Math.max(longest - 1, 1)];
  const start = width - shares.length + 1;
  const points = shares.map((share, index) => `${start + index},${(1 - share / top).toFixed(3)}`).join(" ");
  const picture = spark(width, "", [shape("polygon", { points: `${start},1 ${points} ${width},1` }), shape("polyline", { points })]);
  if (colour) picture.style.color = colour;
  return picture;
}

/** Return counts as bars. A stretch with none keeps a faint foot, so that a silence can be seen. */
function sparkbars(counts) {
  const top = Math.max(...counts, 1);
  const bar = (number, index) => {
    const height = Math.max(number / top, number ? 0.14 : 0.05);
    return shape("rect", { class: number ? "" : "silent", x: index + 0.14, y: 1 - height, width: 0.72, height });
  };
  return spark(counts.length, "bars", counts.map(bar));
}
